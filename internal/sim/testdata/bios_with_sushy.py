"""Reads the BIOS and its registry, then stages one attribute and Secure Boot, as Ironic does."""
import sys

import sushy
from sushy.resources.registry.message_registry_file import MessageRegistryFileCollection

url, username, password, system_path, name, value = sys.argv[1:]
auth = sushy.auth.SessionAuth(username=username, password=password)
connector = sushy.connector.Connector(url)
system = sushy.Sushy(url + "/redfish/v1", auth=auth, connector=connector).get_system(system_path)
bios = system.bios
print("current", bios.attributes[name])

# bios.get_attribute_registry() needs files that Debian's package leaves out.
(file,) = MessageRegistryFileCollection(connector, "/redfish/v1/Registries").get_members()
for entry in file.get_attribute_registry("en", connector).registry_entries.attributes:
    if entry.name == name:
        print("registry", entry.attribute_type, [v["ValueName"] for v in entry.allowable_values])

print("secure boot", system.secure_boot.enabled, system.secure_boot.current_boot.value, system.secure_boot.mode.value)
if value:
    bios.set_attribute(name, value, apply_time=sushy.ApplyTime.ON_RESET if system.manufacturer == "Dell Inc." else None)
    bios.refresh()
    print("pending", bios.pending_attributes[name])
    system.secure_boot.set_enabled(True)
auth.close()
