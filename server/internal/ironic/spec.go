package ironic

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// followFields makes the host's spec follow the fields that have changed. What an operator has set in it stays otherwise.
func (d *draft) followFields() error {
	was, is := d.before, d.fields
	if off := is.AutomatedClean.is(false); off && !was.AutomatedClean.is(false) {
		d.spec.Cleaning = api.CleanNone
	} else if !off && was.AutomatedClean.is(false) {
		d.spec.Cleaning = api.CleanMetadata
	}
	if mode := inspectModes[is.inUse().Inspect]; mode != inspectModes[was.inUse().Inspect] {
		d.spec.Inspect = mode
	}
	if wanted := is.firmware(); wanted != was.firmware() {
		d.spec.BootMode, d.spec.SecureBoot = wanted.mode, wanted.secureBoot
	}
	// So that a deploy by hostctl goes to the same disk. An instance's hints are for its own deploy only.
	if hints, before := is.ownRootDisk(), was.ownRootDisk(); !reflect.DeepEqual(hints, before) && (hints != api.DiskHints{} || reflect.DeepEqual(before, d.spec.RootDisk)) {
		d.spec.RootDisk = hints
	}
	if is.Retired { // it may be on its way to available
		d.record.Progress.Provided = false
	}
	d.spec.Protected = bool(is.Protected)
	if is.Maintenance != was.Maintenance {
		if err := d.setMaintenance(bool(is.Maintenance), ""); err != nil {
			return err
		}
	}
	return d.followBMC()
}

// followBMC passes on a change to how the BMC is reached. Until the node is managed it is only noted,
// since Ironic takes a node with any details, and a host would log in with them at once.
func (d *draft) followBMC() error {
	if d.login != nil || (d.Driver == d.before.Driver && d.inUse().Boot == d.before.inUse().Boot && d.DriverInfo.equal(d.before.DriverInfo)) {
		return nil
	}
	was, _ := d.before.bmc(d.record.UUID)
	switch is, err := d.bmc(d.record.UUID); {
	case d.node == nil || !d.node.Life.Registered:
		d.record.Progress.NewBMC = d.record.Progress.NewBMC || is != was || d.node == nil
		return nil
	case is == was && (err == nil || was.address == ""):
		return nil
	}
	return d.giveBMC(was)
}

// giveBMC gives the host what differs between the node's BMC and was. The rest of the host's can be an
// operator's, with options that driver_info cannot hold. From then on the password is only in the host's credential.
func (d *draft) giveBMC(was bmc) error {
	is, err := d.bmc(d.record.UUID)
	switch {
	case err != nil:
		return err
	case is.password != "":
		d.login, d.DriverInfo[d.passwordKey()] = &api.Login{Username: is.username, Password: is.password}, encode(mask)
	case is.username != was.username && is.username != d.node.Username && d.Driver != fakeHardware:
		return invalid("another username needs its password in the same request")
	}
	if is.address != was.address || d.record.Progress.NewBMC {
		d.spec.BMC.Address = is.address
	}
	d.record.Progress.NewBMC = false
	return nil
}

// firmware is how a machine boots.
type firmware struct {
	mode       api.BootMode
	secureBoot bool
}

// firmware reads the capabilities, of which the instance's go before the node's.
func (f fields) firmware() firmware {
	instance, node := capabilities(f.InstanceInfo), capabilities(f.Properties)
	secure, _ := parseFlag(cmp.Or(instance.text("secure_boot"), node.text("secure_boot")))
	if strings.EqualFold(cmp.Or(instance.text("boot_mode"), node.text("boot_mode")), "bios") {
		return firmware{api.BootLegacy, bool(secure)}
	}
	return firmware{api.BootUEFI, bool(secure)}
}

// capabilities come as a JSON object, or as KEY:VALUE,KEY:VALUE.
func capabilities(in object) (found object) {
	given := in.text("capabilities")
	if json.Unmarshal([]byte(given), &found) == nil {
		return found
	}
	found = object{}
	for pair := range strings.SplitSeq(given, ",") {
		key, value, _ := strings.Cut(pair, ":")
		found[strings.TrimSpace(key)] = encode(strings.TrimSpace(value))
	}
	return found
}
