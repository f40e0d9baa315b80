"""Takes a node one step on with openstacksdk. Usage: sdk.py ORDER.json STEP"""

import json
import sys

import openstack

with open(sys.argv[1]) as file:
    order = json.load(file)
name = order["node_name"]
baremetal = openstack.connect(cloud="hostd").baremetal


def move(target, **options):
    return baremetal.set_node_provision_state(name, target, wait=True, timeout=90, **options)


def create():
    node = baremetal.create_node(
        name=name, driver="redfish", boot_interface="redfish-virtual-media", driver_info=order["driver_info"]
    )
    baremetal.create_port(node_id=node.id, address=order["mac"])

    # The last page is full for a limit of 2, and is not for 3.
    spares = [baremetal.create_node(name=f"spare-{n}", driver="ipmi").name for n in range(3)]
    for limit in 2, 3:
        listed = [n.name for n in baremetal.nodes(details=True, limit=limit)]
        assert listed == [name] + spares, listed
    listed = [n.name for n in baremetal.nodes(driver="ipmi", limit=1)]
    assert listed == spares, listed
    for spare in spares:
        baremetal.delete_node(spare, ignore_missing=False)


def prepare():
    for target in "manage", "inspect", "provide":
        move(target)
    disks = baremetal.get_node_inventory(name)["inventory"]["disks"]
    assert disks[0]["serial"] == order["instance_info"]["root_device"]["serial"], disks


def deploy():
    baremetal.update_node(name, instance_info=order["instance_info"])
    baremetal.validate_node(name)
    node = move("active", config_drive=order["config_drive"])
    assert node.power_state == "power on", node


def retire():
    move("deleted")
    baremetal.set_node_power_state(name, "power off", wait=True, timeout=90)
    baremetal.delete_node(name, ignore_missing=False)
    assert baremetal.find_node(name) is None


{"create": create, "prepare": prepare, "deploy": deploy, "retire": retire}[sys.argv[2]]()
