#!/bin/sh
# Takes a simulated rack of three from its BMC addresses to a running OS, back, and up again.
# It writes only to a temporary folder, and talks only on loopback.
set -eu

PATH=$(cd "$(dirname "$0")/../bin" && pwd):$PATH
export HOSTD_CONFIG=/dev/null # not that of a hostd that is installed here
dir=$(mktemp -d)
pids=
finish() {
	status=$?
	[ $status = 0 ] || tail -n 20 "$dir"/*.log >&2
	# shellcheck disable=SC2086 # a list
	[ -z "$pids" ] || kill $pids 2>/dev/null || :
	wait
	rm -rf "$dir"
	exit $status
}
trap finish EXIT
trap 'exit 1' INT TERM
cd "$dir"

say() { printf '\n== %s\n' "$*"; }
run() {
	echo "\$ $*"
	"$@"
}
await() {
	for _ in $(seq 200); do
		[ -e "$1" ] && return
		sleep 0.05
	done
	echo "demo: $1 did not appear" >&2
	exit 1
}

say "Start a rack and the daemon"
mib=1048576
mkdir -p rack/images
hostsim ramdisk data/ramdisks/default >/dev/null
checksum=$(hostsim image rack/images/os.raw | grep -o '[0-9a-f]\{64\}')
hostsim --dir rack --hosts 3 >hostsim.log 2>&1 &
pids=$!
hostd --data-dir data --boot-listen 127.0.0.1:0 --agent-listen 127.0.0.1:0 >hostd.log 2>&1 &
pids="$! $pids"
await rack/rack.json
await data/hostd.sock
export HOSTCTL_SERVER="unix://$dir/data/hostd.sock"
image=$(sed -n 's/.*"imagesURL": *"\([^"]*\)".*/\1/p' rack/rack.json)
image=${image%/}/os.raw

say "Enrol: each machine boots the agent and is inspected"
sed 1d rack/rack.csv | while IFS=, read -r name bmc username _ mac; do
	run hostctl host add "$name" --bmc "$bmc" --username "$username" --password-file rack/password --mac "$mac" --label rack=demo
done
run hostctl host wait -l rack=demo --for available --wait-timeout 1m
run hostctl host list

say "Provision, and wait until each OS has phoned home"
run hostctl host provision -l rack=demo --image "$image" --checksum "$checksum" --ready phone-home --yes --wait --wait-timeout 1m
run hostctl host list

say "The disks hold the image, between the partition tables at its ends"
size=$(wc -c <rack/images/os.raw)
for disk in rack/hosts/*/disk*; do
	run cmp -i $mib -n $((size - 2 * mib)) rack/images/os.raw "$disk"
done

say "Deprovision"
run hostctl host deprovision -l rack=demo --yes --wait --wait-timeout 1m

say "The partition tables and the first filesystem's signature are gone"
for disk in rack/hosts/*/disk*; do
	run cmp -n $((mib + 4096)) /dev/zero "$disk"
done

say "Delete one"
run hostctl host delete host-3 --yes --wait --wait-timeout 1m
run hostctl tombstone list

say "Provision the others again, with names of their own and no firmware boot"
run hostctl host provision -l rack=demo --image "$image" --checksum "$checksum" --hostname '{label.rack}-{name}' --ready phone-home --handover kexec --yes
run hostctl host wait -l rack=demo --for up --wait-timeout 1m
run hostctl host list
say "Done"
