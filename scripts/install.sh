#!/bin/sh
# Copies what make has built to $DESTDIR$PREFIX. It makes no user and starts nothing.
#
#   scripts/install.sh programs|ramdisk
set -eu
umask 022
cd "$(dirname "$0")/.."

prefix=${PREFIX:-/usr/local}
prefix=${prefix%/}
case $prefix in
/usr | /usr/local) etc=/etc ;;
*[!A-Za-z0-9/._+@-]* | [!/]*)
	echo "install.sh: PREFIX goes into the systemd unit, so it must be an absolute path of letters, digits and /._+@-" >&2
	exit 2
	;;
*) etc=$prefix/etc ;;
esac
root=${DESTDIR:-}$prefix

put() { install -D -m 644 "$1" "$root/$2"; }

programs() {
	install -D -m 755 -t "$root/bin" bin/hostd bin/hostctl bin/hostagent bin/hostsim
	install -D -m 644 -t "$root/share/man/man1" build/share/man1/*.1
	put build/share/hostd.8 share/man/man8/hostd.8
	put build/share/hostctl.bash share/bash-completion/completions/hostctl
	put build/share/hostctl.fish share/fish/vendor_completions.d/hostctl.fish
	zsh=site-functions
	[ "$prefix" != /usr ] || [ ! -e /etc/debian_version ] || zsh=vendor-completions
	put build/share/hostctl.zsh "share/zsh/$zsh/_hostctl"
	install -D -m 644 -t "$root/share/doc/hostd" docs/*.md cmd/hostd/hostd.yaml examples/prometheus/alerts.yml
	put LICENSE share/doc/hostd/copyright

	start=$prefix/bin/hostd
	[ "$etc" = /etc ] || start="$start --config $etc/hostd/hostd.yaml"
	mkdir -p "$root/lib/systemd/system"
	sed "s|^ExecStart=.*|ExecStart=$start|" cmd/hostd/hostd.service >"$root/lib/systemd/system/hostd.service"
	put cmd/hostd/hostd.sysusers lib/sysusers.d/hostd.conf

	config=${DESTDIR:-}$etc/hostd/hostd.yaml
	[ -e "$config" ] || [ -L "$config" ] || install -D -m 644 cmd/hostd/hostd.yaml "$config"
}

ramdisk() {
	install -D -m 644 -t "$root/lib/hostd/ramdisks/default" build/ramdisks/default/*
}

case ${1:-} in
programs | ramdisk) "$1" ;;
*)
	echo "usage: $0 programs|ramdisk" >&2
	exit 2
	;;
esac
