#!/bin/sh
# Packs what make has built as build/deb/PACKAGE_VERSION_ARCH.deb. It needs no root.
#
#   scripts/deb.sh hostd|hostd-ramdisk VERSION
set -eu
umask 022
cd "$(dirname "$0")/.."

case $#:${1:-} in
2:hostd) part=programs compression=gzip ;;
2:hostd-ramdisk) part=ramdisk compression=none ;; # its files are compressed already
*)
	echo "usage: $0 hostd|hostd-ramdisk VERSION" >&2
	exit 2
	;;
esac
package=$1
arch=$(dpkg --print-architecture)
# A release's tag is v1.2.3. An untagged build sorts before them all, and after earlier ones.
case $2 in
v[0-9]*.* | [0-9]*.*) version=$(echo "${2#v}" | sed 's/-\(rc\|alpha\|beta\)/~\1/; s/-/+/g') ;;
*) version=0~git$(git rev-list --count HEAD 2>/dev/null || echo 0).$(echo "${2:-unknown}" | tr - +) ;;
esac

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$tree"
DESTDIR=$tree PREFIX=/usr scripts/install.sh $part
[ ! -d "$tree/usr/share/man" ] || gzip -9nr "$tree/usr/share/man"
size=$(du -sk "$tree" | cut -f1)

mkdir "$tree/DEBIAN"
(cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
[ ! -d "$tree/etc" ] || find "$tree/etc" -type f -printf '/etc/%P\n' >"$tree/DEBIAN/conffiles"
sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$size/" "scripts/debian/$package.control" >"$tree/DEBIAN/control"
for script in postinst prerm postrm; do
	[ ! -e "scripts/debian/$package.$script" ] || install -m 755 "scripts/debian/$package.$script" "$tree/DEBIAN/$script"
done

mkdir -p build/deb
rm -f "build/deb/${package}_"*.deb
dpkg-deb --root-owner-group -Z$compression -z6 --build "$tree" "build/deb/${package}_${version}_$arch.deb"
