"""Reads the RAID controller, and asks for a stripe of its last two drives, as Ironic does."""
import sys

import sushy

url, username, password, system_path = sys.argv[1:]
root = sushy.Sushy(url + "/redfish/v1", auth=sushy.auth.BasicAuth(username=username, password=password))
for storage in root.get_system(system_path).storage.get_members():
    cards = storage.storage_controllers or ("Controllers" in storage.json and storage.controllers.get_members())
    if not cards:
        continue
    print(*[level.value for level in cards[0].raid_types])
    print(len([drive for drive in storage.drives if drive.capacity_bytes]), "drives")
    for volume in storage.volumes.get_members():
        names = "".join(i.durable_name for i in volume.identifiers)
        print("volume", volume.identity, volume.raid_type.value, volume.capacity_bytes, f"[{names}]")
    drives = [{"@odata.id": path} for path in storage.drives_identities[-2:]]
    storage.volumes.create({"Name": "data", "RAIDType": "RAID0", "Links": {"Drives": drives}}, apply_time=None)
