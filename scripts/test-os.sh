#!/bin/sh
# Makes the raw image that the network boot tests provision, and prints its path.
# It is GRUB alone, which says "test OS is up on pc" under a BIOS and "... on efi"
# under UEFI, with or without Secure Boot. It needs no root.
#
#   scripts/test-os.sh [amd64|arm64 [SUITE]]
#
# With SUITE, the GRUB for UEFI is that Debian suite's, without its security updates.
set -eu
PATH=$PATH:/usr/sbin:/sbin

. "$(dirname "$0")/debs.sh"
arch=${1:-amd64} suite=${2:-bookworm}
case $arch in
amd64) efi=x64 default=BOOTX64.EFI platform=x86_64 ;;
arm64) efi=aa64 default=BOOTAA64.EFI platform=arm64 ;;
*) die "there is no test OS for $arch" ;;
esac
image=${cache%/*}/test-os-$arch-$suite-$(sha256sum <"$0" | cut -c1-16).raw
if [ -f "$image" ]; then
	echo "$image"
	exit
fi

for need in grub-mkimage:grub-common mkfs.vfat:dosfstools mcopy:mtools sgdisk:gdisk; do
	command -v "${need%:*}" >/dev/null || die "${need%:*} is missing: install Debian's ${need#*:} package"
done
pc=/usr/lib/grub/i386-pc
[ -d $pc ] || die "$pc is missing: install Debian's grub-pc-bin package"

# These are only unpacked, since installing them would touch this machine's own boot.
use_debian "$arch" bookworm "$suite"
prefer bookworm
shim=$(unpack shim-signed)
grub=$(unpack "grub-efi-$arch-signed${2:+/$2}")

cd "$work"
mkdir -p EFI/BOOT EFI/debian
cp "$shim/usr/lib/shim/shim$efi.efi.signed" EFI/BOOT/$default
cp "$grub/usr/lib/grub/$platform-efi-signed/grub$efi.efi.signed" EFI/BOOT/grub$efi.efi
# shellcheck disable=SC2016 # GRUB expands it.
printf '%s\n' 'echo "test OS is up on $grub_platform"' 'sleep 3600' halt >EFI/debian/grub.cfg
printf '%s\n' serial 'terminal_output serial' normal >early.cfg
grub-mkimage -O i386-pc -o core.img -c early.cfg -p '(,gpt2)/EFI/debian' \
	biosdisk part_gpt fat serial terminal normal echo sleep halt

# In MiB: the partition table, GRUB for the BIOS, the EFI system partition, the backup table.
truncate -s $((1 + 1 + 16 + 1))M disk.raw
sgdisk -n 1:1M:+1M -t 1:ef02 -n 2:2M:+16M -t 2:ef00 disk.raw >&2
mkfs.vfat -n ESP -C esp.raw $((16 * 1024)) >&2
mcopy -s -i esp.raw EFI ::

# put copies its input to a byte offset of the disk.
put() {
	dd of=disk.raw bs=64K seek="$1" oflag=seek_bytes conv=notrunc status=none
}
put $((2 << 20)) <esp.raw
if [ "$arch" = amd64 ]; then
	put $((1 << 20)) <core.img
	head -c 440 $pc/boot.img | put 0
	# As grub-install would, point the boot sector at sector 2048, and that one at 2049.
	printf '\000\010' | put $((0x5c))
	printf '\001\010' | put $(((1 << 20) + 0x1f4))
fi

mv disk.raw "$image"
echo "$image"
