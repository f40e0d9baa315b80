#!/bin/sh
# Runs as root in a Debian guest whose only network card leads nowhere.
grep -qw hostd.test /proc/cmdline || exit 2
exec >/dev/ttyS0 2>&1
set -eux
export PATH=/usr/sbin:/usr/bin SYSTEMD_PAGER=
trap 'set +e; journalctl -u hostd -n 40; echo "RESULT $result"' EXIT
result=failed

show() { systemctl show --value -p "$1" hostd; }
await() {
	for _ in $(seq 240); do
		if eval "$1"; then return; fi
		sleep 0.5
	done
	return 1
}
refused() { if "$@"; then return 1; fi; }

: It installs, starts and is enabled
modprobe virtio_net
await '[ -e /sys/class/net/eth0 ]'
ip address add 192.0.2.1/24 dev eth0
ip link set eth0 up
dpkg --force-unsafe-io -i /hostd.deb /hostd-ramdisk.deb
systemctl is-active hostd
systemctl is-enabled hostd

: A few lines turn DHCP on
cat >>/etc/hostd/hostd.yaml <<END
boot-listen: 192.0.2.1:80
agent-listen: 192.0.2.1:8443
dhcp: full
dhcp-interface: eth0
dhcp-range: 192.0.2.100-192.0.2.200
enable-fake-driver: true
END
hostd check >/tmp/check || { cat /tmp/check && false; }
cat /tmp/check
grep 'ok  *loaders  *ipxe.efi' /tmp/check
runuser -u hostd -- hostd check | grep 'FIX  *dhcp .*CAP_NET_BIND_SERVICE'
systemctl restart hostd
hostd check | grep 'udp eth0:67 is served by the running hostd'
runuser -u hostd -- hostd check

: It is unprivileged
pid=$(show MainPID)
[ "$(awk '/^Uid:/ { print $3 }' "/proc/$pid/status")" = "$(id -u hostd)" ]
[ "$(id -u hostd)" != 0 ]
grep -E '^CapEff:\s+0+400$' "/proc/$pid/status"
ss -ulnp | grep "%eth0:67 .*pid=$pid,"
grep VmRSS "/proc/$pid/status"

: The group can use hostctl and cannot read the key, and others can do neither
useradd -G hostd member
useradd stranger
runuser -u member -- hostctl host add one --bmc fake://one --wait
refused runuser -u member -- head -c 0 /var/lib/hostd/seal.key
runuser -u stranger -- hostctl host list 2>&1 | grep 'join its group'

: It reloads, feeds the watchdog, and comes back after kill -9
systemctl reload hostd
await 'journalctl -u hostd | grep -q msg=reloaded'
fed=$(show WatchdogTimestampMonotonic)
await '[ "$(show WatchdogTimestampMonotonic)" != "$fed" ]'
[ "$(show MainPID)" = "$pid" ]
kill -9 "$pid"
await '[ "$(show NRestarts)" = 1 ] && systemctl -q is-active hostd'
hostctl host list | grep 'one .*available'

: The check sees a key that only root can read
install -m 600 /var/lib/hostd/seal.key /tmp/key
chown root /var/lib/hostd/seal.key
hostd check | grep 'FIX .*chown'
chown hostd /var/lib/hostd/seal.key

: An upgrade keeps the settings, and a purge the data
dpkg --force-unsafe-io -i /hostd.deb
hostctl host list | grep one
grep '^dhcp: full' /etc/hostd/hostd.yaml
dpkg --purge hostd-ramdisk hostd
refused systemctl is-active hostd
[ ! -e /etc/hostd ]
[ -s /var/lib/hostd/hostd.db ]
cmp /tmp/key /var/lib/hostd/seal.key
result=passed
