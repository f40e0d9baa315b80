"""Prints what cloud-init makes of the network_data.json or network-config on stdin: netplan as JSON, and ENI."""
import json
import sys

import yaml
from cloudinit import net
from cloudinit.net import eni, netplan, network_state
from cloudinit.sources.helpers import openstack

net.get_ib_hwaddrs_by_interface = dict  # it would look at this machine's NICs
nics = {"52:54:00:00:00:01": "eth0", "52:54:00:00:00:02": "eth1"}
config = yaml.safe_load(sys.stdin)
if "version" not in config:
    config = openstack.convert_net_json(config, known_macs=nics)


def state():
    return network_state.parse_net_config_data(config, skip_broken=False)


plan = yaml.safe_load(netplan.Renderer({"features": []})._render_content(state()))["network"]
print(json.dumps(plan, sort_keys=True, separators=(",", ":")).replace('"', ""))
print(eni.Renderer()._render_interfaces(state()))
