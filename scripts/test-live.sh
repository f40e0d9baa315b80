#!/bin/sh
# Makes the Debian live ISO that the end-to-end tests boot, and prints its path. As in
# Debian's own, GRUB starts a kernel, and live-boot mounts a SquashFS from the CD.
# Nothing is mounted here, but installing packages in a chroot needs root.
set -eu
PATH=$PATH:/usr/sbin:/sbin

. "$(dirname "$0")/debs.sh"
image=${cache%/*}/test-live-$(sha256sum <"$0" | cut -c1-16).iso
if [ -f "$image" ]; then
	echo "$image"
	exit
fi

[ "$(id -u)" = 0 ] || die "making the ISO needs root"
for need in mmdebstrap:mmdebstrap mksquashfs:squashfs-tools grub-mkrescue:grub-common xorriso:xorriso mformat:mtools; do
	command -v "${need%:*}" >/dev/null || die "${need%:*} is missing: install Debian's ${need#*:} package"
done
[ -d /usr/lib/grub/x86_64-efi ] || die "GRUB for UEFI is missing: install Debian's grub-efi-amd64-bin package"

cd "$work"
apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date >acquire.conf

put() {
	mkdir -p "$(dirname "$1")"
	cat >"$1"
}
printf '%s\n' MODULES=list RESUME=none | put overlay/etc/initramfs-tools/conf.d/small
printf '%s\n' ahci sr_mod isofs virtio_pci virtio_scsi sd_mod button evdev | put overlay/usr/share/initramfs-tools/modules.d/machine
# It leaves data on the disk, as a tenant might.
put overlay/etc/rc.local <<'END'
#!/bin/sh
udevadm wait /dev/sda && mkswap /dev/sda && sync &&
	echo "live OS is up from $(findmnt -n -o SOURCE /run/live/medium)" >/dev/console
END
chmod +x overlay/etc/rc.local

mmdebstrap --mode=root --skip=chroot/mount --variant=essential --architectures=amd64 \
	--aptopt="$work/acquire.conf" \
	--dpkgopt=force-unsafe-io \
	--include=linux-image-amd64,initramfs-tools,zstd,live-boot,systemd-sysv,udev,dbus \
	--setup-hook='sync-in overlay /' \
	bookworm root "$(mirror Debian)" >&2

mkdir -p iso/live
cp -L root/vmlinuz root/initrd.img iso/live/
# The initrd has every module that the machine needs.
mksquashfs root iso/live/filesystem.squashfs -quiet -no-progress -comp lz4 \
	-e boot usr/lib/modules usr/share/doc usr/share/locale usr/share/man >&2
put iso/boot/grub/grub.cfg <<END
linux /live/vmlinuz boot=live console=ttyS0,115200
initrd /live/initrd.img
boot
END
grub-mkrescue -o live.iso iso >&2

mv live.iso "$image"
echo "$image"
