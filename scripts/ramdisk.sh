#!/bin/sh
# Builds the ramdisk from Debian's packages, which it fetches from the mirror
# that this machine's apt uses. It needs no root and installs nothing.
#
#   scripts/ramdisk.sh OUTDIR [flags of hostctl ramdisk build]
#
# With another machine's --arch it takes the agent from bin/ARCH/.
#
# HOSTD_SUITE     the Debian suite of the kernel and its firmware (default: trixie)
# HOSTD_FIRMWARE  more firmware packages, such as "firmware-cavium", or "none" for no firmware
# HOSTD_CACHE     where unpacked packages are kept (default: ~/.cache/hostd)
# HOSTCTL         the hostctl to run (default: bin/hostctl)
set -eu

case ${1:--} in -*)
	echo "usage: $0 OUTDIR [flags of hostctl ramdisk build]" >&2
	exit 2
	;;
esac
out=$1
shift
. "$(dirname "$0")/debs.sh"

hostctl=${HOSTCTL:-$(dirname "$0")/../bin/hostctl}
command -v "$hostctl" >/dev/null || die "$hostctl is missing; run \`make build\` first"
for tool in apt-get apt-cache dpkg dpkg-deb flock; do
	command -v $tool >/dev/null ||
		die "$tool is missing; outside Debian, give your distribution's files to \`hostctl ramdisk build\`"
done
native=$(dpkg --print-architecture)
arch=$native agent= previous=
for word; do
	case $previous=$word in
	--arch=*) arch=$word ;;
	*=--arch=*) arch=${word#*=} ;;
	--agent=* | *=--agent=*) agent=given ;;
	esac
	previous=${word%%=*}
	[ "$previous" = "$word" ] || previous=
done
case $arch in
amd64) efi=x64 platform=x86_64 ;;
arm64) efi=aa64 platform=arm64 ;;
*) die "there is no ramdisk for $arch" ;;
esac

if [ "$arch" != "$native" ] && [ -z "$agent" ]; then
	agent=$(dirname "$0")/../bin/$arch/hostagent
	[ -f "$agent" ] || die "$agent is missing; run \`make build GOARCH=$arch\` first"
	set -- --agent "$agent" "$@"
fi

suite=${HOSTD_SUITE:-trixie}
use_debian "$arch" bookworm trixie "$suite"

# Debian 12's loaders are the ones that the tests boot, with and without Secure Boot.
prefer bookworm
shim=$(unpack shim-signed)
grub=$(unpack "grub-efi-$arch-signed")

prefer trixie
ipxe=$(unpack ipxe)/usr/lib/ipxe
case $arch in
amd64) set -- --ipxe-bios "$ipxe/undionly.kpxe" --ipxe-efi "$ipxe/snponly.efi" "$@" ;;
arm64) set -- --ipxe-efi "$ipxe/ipxe-arm64.efi" "$@" ;;
esac

# dependency prints the first package that $1 depends on whose name matches $2.
dependency() {
	LC_ALL=C apt_cache depends "$1" 2>/dev/null | sed -n "s/^ *Depends: \($2\)\$/\1/p" | head -n 1
}

prefer "$suite"
image=$(dependency "linux-image-$arch" 'linux-image-[0-9].*')
[ -n "$image" ] || die "Debian's $suite has no package linux-image-$arch"
release=${image#linux-image-}
# A newer kernel's image package is empty, and depends on these two.
binary=$(dependency "$image" 'linux-binary-.*')
drivers=$(dependency "$image" 'linux-modules-.*')
kernel=$(unpack "${binary:-$image}")
kernel=$(first "$kernel/boot/vmlinuz-$release" "$kernel/usr/lib/modules/$release/vmlinuz")
modules=$(unpack "${drivers:-$image}")
modules=$(first "$modules/usr/lib/modules/$release" "$modules/lib/modules/$release")

packages="firmware-bnx2 firmware-bnx2x firmware-intel-misc firmware-linux-free firmware-misc-nonfree
	firmware-myricom firmware-qlogic firmware-realtek ${HOSTD_FIRMWARE:-}"
if [ "${HOSTD_FIRMWARE:-}" != none ]; then
	mkdir "$work/firmware"
	for package in $packages; do
		tree=$(unpack "$package")
		from=$(first "$tree/usr/lib/firmware" "$tree/lib/firmware")
		cp -a "$from/." "$work/firmware"
	done
	set -- --firmware "$work/firmware" "$@"
fi

"$hostctl" ramdisk build --arch "$arch" --output "$out" \
	--kernel "$kernel" --modules "$modules" \
	--shim "$shim/usr/lib/shim/shim$efi.efi.signed" \
	--grub-net "$grub/usr/lib/grub/$platform-efi-signed/grubnet$efi.efi.signed" \
	--grub "$grub/usr/lib/grub/$platform-efi-signed/gcd$efi.efi.signed" "$@"
