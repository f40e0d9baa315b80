#!/bin/bash
# ironic.sh DIR PORT runs Debian's Ironic (python3-ironic, python3-sushy, ipmitool) for
# tests and benchmarks: one foreground process on 127.0.0.1:PORT, with no login.
# The script's pid becomes Ironic's. DIR holds the state, which survives a restart,
# and DIR/extra.conf overrides settings.
#
# Ironic's fake hardware cannot erase, so it is given the agent's two erase steps.
# Each waits while DIR/hold exists, then appends "NODE STEP" to DIR/erased.
# As with the agent, automated cleaning runs the metadata step.
# While DIR/broken exists, every inspection, deploy, adoption, undeploy and erase fails.
#
# With auth_strategy = keystone, Ironic applies its policy but asks no Keystone:
# it believes the headers, such as X-Roles, that Keystone's middleware would set.
set -euo pipefail
[[ $# == 2 && $2 =~ ^[0-9]+$ ]] || { echo "usage: ${0##*/} DIR PORT" >&2; exit 2; }
mkdir -p "$1"/{http,tftp,tmp,images,logs}
dir=$(realpath "$1") port=$2
touch "$dir/extra.conf"

cat >"$dir/ironic.conf" <<CONF
[DEFAULT]
auth_strategy = noauth
rpc_transport = none
host = peer
my_ip = 127.0.0.1
state_path = $dir
tempdir = $dir/tmp
use_stderr = true
enabled_hardware_types = fake-hardware,redfish,ipmi
enabled_bios_interfaces = fake,redfish,no-bios
enabled_boot_interfaces = fake,ipxe,pxe,redfish-virtual-media
enabled_console_interfaces = fake,no-console
enabled_deploy_interfaces = fake,direct,ramdisk
enabled_inspect_interfaces = fake,redfish,no-inspect
enabled_management_interfaces = fake,redfish,ipmitool,noop
enabled_network_interfaces = noop
enabled_power_interfaces = fake,redfish,ipmitool
enabled_raid_interfaces = fake,agent,no-raid
enabled_rescue_interfaces = fake,no-rescue
enabled_storage_interfaces = fake,noop
enabled_vendor_interfaces = fake,no-vendor
default_network_interface = noop
[api]
host_ip = 127.0.0.1
port = $port
[database]
connection = sqlite:///$dir/ironic.db
# No fsync: the data survives kill -9, but not a power cut.
sqlite_synchronous = false
[dhcp]
dhcp_provider = none
[nova]
send_power_notifications = false
[service_catalog]
auth_type = none
endpoint_override = http://127.0.0.1:$port
[redfish]
use_swift = false
[deploy]
http_root = $dir/http
# Nothing serves this; set a real one in extra.conf to boot anything.
http_url = http://127.0.0.1:$port/no-image-server
iso_master_path = $dir/images/iso
[pxe]
tftp_root = $dir/tftp
tftp_master_path = $dir/tftp/master
images_path = $dir/images/nodes
instance_master_path = $dir/images/master
[agent]
certificates_path = $dir/certs
deploy_logs_local_path = $dir/logs
[oslo_concurrency]
lock_path = $dir/tmp
CONF

read -r -d '' main <<'PYTHON' || true
import importlib, os, sys
import ironic.cmd  # first, as it patches the standard library
import time
from oslo_utils import netutils

# Guessing the address would open a socket towards the outside.
netutils.get_my_ipv4 = lambda: "127.0.0.1"
directory, command = sys.argv.pop(1), sys.argv.pop(1)

def fail_if_broken():
    if os.path.exists(directory + "/broken"):
        raise RuntimeError("the hardware is broken")

def make_breakable(interface, name):
    from ironic.drivers.modules import fake
    work = getattr(getattr(fake, interface), name)
    setattr(getattr(fake, interface), name, lambda self, task: fail_if_broken() or work(self, task))

def add_erase_step(name, priority):
    from ironic.drivers import base
    from ironic.drivers.modules import fake

    def step(self, task):
        fail_if_broken()
        while os.path.exists(directory + "/hold"):
            time.sleep(0.05)
        with open(directory + "/erased", "a") as log:
            print(task.node.uuid, name, file=log)

    step.__name__ = name
    setattr(fake.FakeDeploy, name, base.clean_step(priority=priority)(step))

if command == "singleprocess":
    from keystonemiddleware import auth_token
    auth_token.AuthProtocol = lambda app, conf: app
    add_erase_step("erase_devices_metadata", 99)
    add_erase_step("erase_devices", 0)
    make_breakable("FakeInspect", "inspect_hardware")
    make_breakable("FakeDeploy", "prepare")
    make_breakable("FakeDeploy", "tear_down")
sys.exit(importlib.import_module("ironic.cmd." + command).main())
PYTHON
conf=(--config-file "$dir/ironic.conf" --config-file "$dir/extra.conf")

if [[ ! -e $dir/schema.done ]]; then
	/usr/bin/python3 -c "$main" "$dir" dbsync "${conf[@]}" create_schema
	# Later releases of Ironic turn WAL on by themselves.
	/usr/bin/python3 -c 'import sqlite3, sys
sqlite3.connect(sys.argv[1]).execute("pragma journal_mode=wal")' "$dir/ironic.db"
	touch "$dir/schema.done"
fi
exec /usr/bin/python3 -c "$main" "$dir" singleprocess "${conf[@]}"
