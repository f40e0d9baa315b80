"""Has cloud-init read the config drive in a folder, merge its user and vendor data, and phone home with the host keys in another."""
import os
import sys
from unittest import mock

from cloudinit import log, sources, util
from cloudinit.config import cc_phone_home
from cloudinit.sources import DataSourceConfigDrive

drive, keys = sys.argv[1:]
if os.path.isdir(drive + "/openstack"):
    found = DataSourceConfigDrive.read_config_drive(drive)
    user, vendor = found["userdata"], sources.convert_vendordata(found["vendordata"])
else:
    found = util.pathprefix2dict(drive, required=["user-data", "meta-data"], optional=["vendor-data"])
    user, vendor = found["user-data"], found["vendor-data"].decode()
assert vendor.startswith("#cloud-config")
config = util.mergemanydict([util.load_yaml(user), util.load_yaml(vendor)])
assert config["timezone"] == "UTC"

cloud = mock.Mock()
cloud.get_instance_id.return_value = "an-instance"
load = util.load_file
util.load_file = lambda path: load(os.path.join(keys, os.path.basename(path)))  # it would read this machine's keys
util.fetch_ssl_details = lambda paths: {}
cc_phone_home.handle("phone_home", config, cloud, log.getLogger(), [])
