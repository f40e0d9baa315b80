#!/bin/sh
# Makes the Debian qcow2 that the end-to-end tests provision, and prints its path.
# The packages come from this machine's own Debian apt sources. Nothing is
# mounted, but installing packages in a chroot needs root.
#
#   scripts/test-image.sh [mirror]
#
# The image for a mirror adds mdadm, growpart, the default UEFI loader and GRUB for
# a BIOS. It names its root by PARTUUID, as Debian's cloud images do.
set -eu
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "test-image.sh: $*" >&2
	exit 1
}

mirror=${1:-}
[ "${mirror:-mirror}" = mirror ] || die "there is no test image called $mirror"
cache=${HOSTD_CACHE:-$HOME/.cache/hostd}
image=$cache/test-image-${mirror:+mirror-}$(sha256sum <"$0" | cut -c1-16).qcow2
if [ -f "$image" ]; then
	echo "$image"
	exit
fi

[ "$(id -u)" = 0 ] || die "making the image needs root"
for need in mmdebstrap:mmdebstrap mke2fs:e2fsprogs mkfs.vfat:dosfstools mcopy:mtools sgdisk:gdisk qemu-img:qemu-utils ${mirror:+grub-mkimage:grub-common}; do
	command -v "${need%:*}" >/dev/null || die "${need%:*} is missing: install Debian's ${need#*:} package"
done

mkdir -p "$cache"
work=$(mktemp -d "$cache/test-image.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' HUP INT TERM
root=$work/root

# The machine's own release, with its updates, and no third party's packages.
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt expands these fields.
apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(CODENAME)' 'Origin: Debian' 'Identifier: Packages' 'Component: main' |
	awk -v s="$suite" '$3 == s || $3 == s "-updates" || $3 == s "-security" { print "deb", $1, $2, "main" }' |
	sort -u >"$work/sources.list"
[ -s "$work/sources.list" ] || die "apt knows no Debian source for \"$suite\": run apt-get update, on Debian"
apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date >"$work/apt.conf"

# Files that must be there before the packages are configured.
put() {
	mkdir -p "$(dirname "$work/overlay/$1")"
	cat >"$work/overlay/$1"
}
put etc/initramfs-tools/conf.d/small <<END
MODULES=list
RESUME=none
FSTYPE=ext4
END
put usr/share/initramfs-tools/modules.d/disks <<END
virtio_pci
virtio_scsi
virtio_blk
sd_mod
nvme
END
# With any other datasource cloud-init would probe a metadata address.
put etc/cloud/cloud.cfg.d/99-local-only.cfg <<END
datasource_list: [ConfigDrive, NoCloud]
# An RSA key takes long to make on an emulated processor.
ssh_genkeytypes: [ed25519]
locale: C.UTF-8
apt: {preserve_sources_list: true}
END
put etc/fstab <<END
LABEL=root / ext4 defaults 0 0
END

# shellcheck disable=SC2016 # mmdebstrap gives its hooks the root as $1.
mmdebstrap --mode=root --skip=chroot/mount --variant=essential --architectures=amd64 \
	--aptopt="$work/apt.conf" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--include=linux-image-cloud-amd64,initramfs-tools,zstd,systemd-sysv,udev,dbus,e2fsprogs,ifupdown,net-tools,openssh-client,cloud-init,shim-signed,grub-efi-amd64-signed${mirror:+,mdadm,cloud-guest-utils,fdisk} \
	--setup-hook="sync-in '$work/overlay' /" \
	--customize-hook='echo unconfigured >"$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
	"$suite" "$root" "$work/sources.list" >&2
rm -f "$root"/etc/apt/sources.list "$root"/etc/apt/sources.list.d/* "$root"/etc/apt/apt.conf.d/99mmdebstrap

# There is no \EFI\BOOT\BOOTX64.EFI, so that firmware boots this disk only
# through a boot entry that someone made for it.
esp=$work/esp/EFI/debian
mkdir -p "$esp"
cp "$root/usr/lib/shim/shimx64.efi.signed" "$esp/shimx64.efi"
cp "$root/usr/lib/shim/BOOTX64.CSV" "$esp/"
cp "$root/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed" "$esp/grubx64.efi"
cat >"$esp/grub.cfg" <<END
search --label root --set root
linux /vmlinuz root=LABEL=root rw console=ttyS0,115200
initrd /initrd.img
boot
END

# In MiB: the partition table, the EFI system partition, the root, the backup table.
esp_size=64
root_size=1982
disk=$work/disk.raw
truncate -s $((1 + esp_size + root_size + 1))M "$disk"
sgdisk -n "1:1M:+${esp_size}M" -t 1:ef00 -n "2:0:+${root_size}M" -t 2:8304 "$disk" >&2
if [ "$mirror" ]; then
	partuuid=686f7374-6400-4000-8000-000000000002
	sgdisk -u 2:$partuuid -a 1 -n 3:64:2047 -t 3:ef02 "$disk" >&2
	mkdir -p "$root/boot/grub" "$work/esp/EFI/BOOT"
	sed "s/root=LABEL=root/root=PARTUUID=$partuuid/" "$esp/grub.cfg" >"$root/boot/grub/grub.cfg"
	printf '%s\n' 'search --label root --set root' 'configfile /boot/grub/grub.cfg' >"$esp/grub.cfg"
	cp "$esp/shimx64.efi" "$work/esp/EFI/BOOT/BOOTX64.EFI"
	cp "$esp/grubx64.efi" "$work/esp/EFI/BOOT/"
	grub-mkimage -O i386-pc -o "$work/core.img" -p '(,gpt2)/boot/grub' biosdisk part_gpt ext2 search linux normal
	dd if="$work/core.img" of="$disk" seek=64 conv=notrunc status=none
	dd if=/usr/lib/grub/i386-pc/boot.img of="$disk" bs=440 count=1 conv=notrunc status=none
	# As grub-install would, point the boot sector at sector 64, and that one at 65.
	printf '\100' | dd of="$disk" bs=1 seek=$((0x5c)) conv=notrunc status=none
	printf '\101' | dd of="$disk" bs=1 seek=$((64 * 512 + 0x1f4)) conv=notrunc status=none
fi
mkfs.vfat -F 32 -n ESP -C "$work/esp.raw" $((esp_size * 1024)) >&2
mcopy -s -i "$work/esp.raw" "$work/esp/EFI" ::
dd if="$work/esp.raw" of="$disk" bs=1M seek=1 conv=notrunc,sparse status=none
mke2fs -q -F -t ext4 -L root -d "$root" -E "nodiscard,offset=$(((1 + esp_size) << 20))" "$disk" "${root_size}M" >&2

qemu-img convert -f raw -O qcow2 "$disk" "$work/disk.qcow2"
mv "$work/disk.qcow2" "$image"
echo "$image"
