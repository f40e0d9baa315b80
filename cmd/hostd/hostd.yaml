# hostd's settings. Each key is a flag of `hostd --help`. A flag overrides a
# variable such as HOSTD_LOG_LEVEL, which overrides this file.
#
# After an edit, run `hostd check` and `systemctl restart hostd`. The log level
# and the certificate need only `systemctl reload hostd`.

## Booting machines. Set both listeners to this machine's address on the
## provisioning network. No port opens until it is set here.
#boot-listen: 192.0.2.1:8080
#agent-listen: 192.0.2.1:8443
## The addresses that machines are told, if those differ.
#boot-advertise: 192.0.2.1
#agent-advertise: 192.0.2.1
## For BMCs that fetch by HTTPS. Without these, hostd makes a certificate.
#boot-tls-cert: /etc/hostd/boot-cert.pem
#boot-tls-key: /etc/hostd/boot-key.pem

## Where an OS phones home, if it cannot reach the boot listener.
#ready-listen: 198.51.100.1:8082
#ready-advertise: 198.51.100.1

## DHCP and TFTP: off, tftp (no DHCP), proxy (beside another DHCPv4 server) or full.
## Virtual media needs neither.
#dhcp: off
#dhcp-interface: eth1
## The rest is for full. IPv6 addresses mean DHCPv6.
#dhcp-range: 192.0.2.100-192.0.2.200
#dhcp-router: 192.0.2.254
#dhcp-dns: [192.0.2.53]
#dhcp-lease-time: 1h
## Router advertisements, for an IPv6 link with no router. They need CAP_NET_RAW.
#dhcp-ra: false
## Subnets behind relays.
#dhcp-subnet:
#  - 198.51.100.0/24,router=198.51.100.1,range=198.51.100.100-198.51.100.200
## Fixed addresses.
#dhcp-reserve:
#  - 52:54:00:ab:cd:ef=192.0.2.10

## Boot the agent on unknown machines, and list them as discovered hosts.
#discovery: false
#discovery-namespace: default/default
#discovery-max-hosts: 1000
#discovery-max-boots: 100

## The API over TCP, with TLS and tokens. hostctl on this machine needs none of it.
#listen: 0.0.0.0:7443
## A name to put in the self-made certificate.
#advertise: hostd.example.com
## Your own certificate, in place of that.
#tls-cert: /etc/hostd/cert.pem
#tls-key: /etc/hostd/key.pem
## Tenants may name images below these URLs.
#tenant-image-url:
#  - https://images.example.com/public

## Ironic's API, for the hosts of one namespace. It uses the certificate above.
#ironic-listen: 0.0.0.0:6385
#ironic-namespace: default/default
## basic takes a token as the password. none is plain HTTP, and only for loopback.
#ironic-auth: basic

## What each tenant's tokens can store.
#tenant-max-pending: 5000
#tenant-max-objects: 1000
#tenant-max-metadata: 64MiB
#tenant-max-first-boot: 1GiB

## Images. The environment's proxy is never used.
#image-cache-size: 100GiB
#image-max-size: 1TiB
#image-max-upload: 32GiB
#tenant-max-uploads: 100GiB
#image-proxy: http://proxy.example.com:3128
#image-no-proxy: [.example.com, 192.0.2.0/24]
#image-ca: /etc/hostd/image-ca.pem

## Keep the store in etcd, which several daemons may share.
#etcd-endpoints: [https://192.0.2.5:2379, https://192.0.2.6:2379, https://192.0.2.7:2379]
#etcd-prefix: /hostd/
#etcd-ca: /etc/hostd/etcd-ca.pem
#etcd-cert: /etc/hostd/etcd-cert.pem
#etcd-key: /etc/hostd/etcd-key.pem
#etcd-username: hostd
#etcd-password-file: /etc/hostd/etcd-password

## Folders. The systemd unit can write only to /var/lib/hostd.
#data-dir: /var/lib/hostd
#ramdisk-dir: /var/lib/hostd/ramdisks
#upload-dir: /var/lib/hostd/uploads

## How many hosts are provisioned at once.
#max-deploys: 50
## The time between looks at each host's power.
#power-poll: 1m
## How long an agent with no work stays up.
#agent-idle: 10m

## How long history is kept: 90 days, two years, seven years, a year and a day.
#keep-tombstones: 2160h
#keep-skipped-tombstones: 17520h
#keep-erasures: 61368h
#keep-audit: 8760h
#keep-operations: 24h

## A folder of drivers named hostd-driver-SCHEME.
#plugin-dir: /usr/local/lib/hostd/drivers
## Accept fake://ID hosts, which do nothing.
#enable-fake-driver: false

## debug, info, warn or error.
#log-level: info
## text or json.
#log-format: text
## Serve /metrics and /readyz to anyone who can reach this address.
#metrics-listen: 127.0.0.1:9743
