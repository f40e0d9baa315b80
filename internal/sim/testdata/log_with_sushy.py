"""Lights a machine's locator with sushy, and prints each entry of its logs."""
import sys

import sushy
from sushy import auth

url, system_path, username, password = sys.argv[1:]
root = sushy.Sushy(url + "/redfish/v1", auth=auth.BasicAuth(username, password))
system = root.get_system(system_path)
system.set_indicator_led(sushy.IndicatorLED.LIT)
system.refresh()
print("light", system.indicator_led.value)


# sushy has no model of a log, so this follows the links over its connection.
def follow(link):
    return root._conn.get(link["@odata.id"]).json()


for member in follow(system.json["LogServices"])["Members"]:
    log = follow(member)
    for entry in follow(log["Entries"])["Members"] if "Entries" in log else []:
        print("entry", entry["Severity"], follow(entry)["Message"])
