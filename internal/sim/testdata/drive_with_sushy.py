"""Reads a BMC, inserts an ISO, sets the boot device and powers on, as Ironic does."""
import sys

import sushy

url, username, password, system_path, iso = sys.argv[1:]
auth = sushy.auth.SessionAuth(username=username, password=password)
root = sushy.Sushy(url + "/redfish/v1", auth=auth)
system = root.get_system(system_path)
print("serial", system.serial_number, "sku", system.sku, "power", system.power_state.value)

if iso:
    drives = [d for m in system.managers for d in m.virtual_media.get_members()]
    drive = next(d for d in drives if sushy.VirtualMediaType.CD in d.media_types)
    drive.insert_media(iso, inserted=True, write_protected=True)

system.set_system_boot_options(sushy.BootSource.HDD, enabled=sushy.BootSourceOverrideEnabled.ONCE)
system.refresh()
print("boot", system.boot.target.value)
system.reset_system(sushy.ResetType.ON)
system.refresh()  # iDRAC is not ready for a moment, and sushy does not repeat a logout
auth.close()
