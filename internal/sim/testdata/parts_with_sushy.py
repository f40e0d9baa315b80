"""Lists a machine's processors and drives, as Ironic's inspection does."""
import sys

import sushy

url, username, password, system_path = sys.argv[1:]
root = sushy.Sushy(url + "/redfish/v1", auth=sushy.auth.BasicAuth(username=username, password=password))
system = root.get_system(system_path)
print("processors", *[p.processor_type.value for p in system.processors.get_members()])
print("threads", system.processors.summary.count)
for storage in system.storage.get_members():
    for drive in storage.drives:
        print("drive", drive.serial_number, drive.status.health.value)
