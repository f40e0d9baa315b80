"""Lists a BMC's firmware and, given a URL, has it update itself from there, as Ironic does."""
import sys

import sushy

url, username, password, image = sys.argv[1:]
auth = sushy.auth.SessionAuth(username=username, password=password)
root = sushy.Sushy(url + "/redfish/v1", auth=auth)
service = root.get_update_service()
for member in service.firmware_inventory.get_members():
    print("firmware", member.version, member.updateable)

if image:
    monitor = service.simple_update(image, transfer_protocol=sushy.UpdateTransferProtocolType.HTTP)
    print("monitor", monitor.task_monitor_uri)
    for task in root.get_task_service().tasks.get_members():
        print("task", task.identity, task.task_state.value)
auth.close()
