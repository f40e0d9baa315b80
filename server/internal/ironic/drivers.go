package ironic

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// conductor is the name of the only one.
const conductor = "hostd"

const fakeHardware = "fake-hardware"

// hardwareType is one of Ironic's drivers, as far as hostd has it.
type hardwareType struct {
	// scheme is that of hostd's driver. It also starts the keys of driver_info.
	scheme string
	// boot lists the boot interfaces, the default first.
	boot     []string
	defaults interfaces
	// properties describes the keys of driver_info that hostd reads.
	properties map[string]string
}

var networkBoots = []string{"ipxe", "pxe", "http", "http-ipxe"}

func redfishType(name string, media ...string) hardwareType {
	return hardwareType{
		scheme: "redfish", boot: slices.Concat(networkBoots, media, []string{"redfish-virtual-media", "redfish-https"}),
		defaults: interfaces{BIOS: name, Management: name, Power: name, RAID: name, Firmware: "redfish"},
		properties: map[string]string{
			"redfish_address":   "The URL of the BMC. Required.",
			"redfish_system_id": "The path of the system. Required if the BMC has several.",
			"redfish_username":  "The account on the BMC. Required.",
			"redfish_password":  "Its password. Required.",
			"redfish_verify_ca": "True or false. With either, the BMC's certificate is pinned on first contact. Optional.",
			"redfish_auth_type": "basic, session or auto. Optional.",
		},
	}
}

var hardwareTypes = map[string]hardwareType{
	"redfish": redfishType("redfish"),
	"idrac":   redfishType("idrac-redfish", "idrac-redfish-virtual-media"),
	"ipmi": {
		scheme: "ipmi", boot: networkBoots, defaults: interfaces{Management: "ipmitool", Power: "ipmitool"},
		properties: map[string]string{
			"ipmi_address":      "The host name or IP address of the BMC. Required.",
			"ipmi_port":         "Its UDP port. Optional.",
			"ipmi_username":     "The account on the BMC. Required.",
			"ipmi_password":     "Its password. Required.",
			"ipmi_priv_level":   "ADMINISTRATOR or OPERATOR. Optional.",
			"ipmi_cipher_suite": "3 or 17. Optional.",
		},
	},
	fakeHardware: {
		scheme: "fake", boot: slices.Concat([]string{"fake"}, networkBoots), properties: map[string]string{},
		defaults: interfaces{BIOS: "fake", Deploy: "fake", Firmware: "fake", Inspect: "fake", Management: "fake", Power: "fake", RAID: "fake"},
	},
}

// interfaces are a node's choices of how each thing is done. hostd acts on Boot, Deploy and Inspect.
type interfaces struct {
	BIOS       string `json:"bios_interface"`
	Boot       string `json:"boot_interface"`
	Console    string `json:"console_interface"`
	Deploy     string `json:"deploy_interface"`
	Firmware   string `json:"firmware_interface"`
	Inspect    string `json:"inspect_interface"`
	Management string `json:"management_interface"`
	Network    string `json:"network_interface"`
	Power      string `json:"power_interface"`
	RAID       string `json:"raid_interface"`
	Rescue     string `json:"rescue_interface"`
	Storage    string `json:"storage_interface"`
	Vendor     string `json:"vendor_interface"`
}

// inspectModes has the inspect interfaces.
var inspectModes = map[string]api.InspectMode{
	"agent": api.InspectAgent, "inspector": api.InspectAgent, "fake": api.InspectAgent,
	"redfish": api.InspectBMC, "idrac-redfish": api.InspectBMC, "no-inspect": api.InspectNone,
}

// inUse returns the node's interfaces, with its driver's default for each that it does not name.
func (f fields) inUse() interfaces {
	t := hardwareTypes[f.Driver]
	is, usual := f.interfaces, t.defaults
	return interfaces{
		BIOS: cmp.Or(is.BIOS, usual.BIOS, "no-bios"), Boot: cmp.Or(is.Boot, append(t.boot, "ipxe")[0]), Console: cmp.Or(is.Console, "no-console"),
		Deploy: cmp.Or(is.Deploy, usual.Deploy, "direct"), Firmware: cmp.Or(is.Firmware, usual.Firmware, "no-firmware"),
		Inspect: cmp.Or(is.Inspect, usual.Inspect, "agent"), Management: cmp.Or(is.Management, usual.Management, "noop"),
		Network: cmp.Or(is.Network, "noop"), Power: cmp.Or(is.Power, usual.Power, "fake"), RAID: cmp.Or(is.RAID, usual.RAID, "no-raid"),
		Rescue: cmp.Or(is.Rescue, "no-rescue"), Storage: cmp.Or(is.Storage, "noop"), Vendor: cmp.Or(is.Vendor, "no-vendor"),
	}
}

// checkInterfaces refuses a choice that hostd would have to ignore. A deploy interface
// is left to validate, since Metal3 shows what that says and retries a refused patch unseen.
func (f fields) checkInterfaces(before fields) error {
	is, boots := f.inUse(), hardwareTypes[f.Driver].boot
	switch {
	case f.Driver == before.Driver && is == before.inUse():
	case boots != nil && !slices.Contains(boots, is.Boot):
		return badRequest("the %s driver has no boot interface %.40q; it has %s", f.Driver, is.Boot, strings.Join(boots, ", "))
	case inspectModes[is.Inspect] == "":
		return badRequest("hostd has no inspect interface %.40q; it has %s", is.Inspect, strings.Join(slices.Sorted(maps.Keys(inspectModes)), ", "))
	case is.Network != "noop":
		return badRequest("hostd configures no networks, so its only network interface is noop, and not %.40q", is.Network)
	case is.Storage != "noop" && is.Storage != "fake":
		return badRequest("hostd attaches no volumes, so its only storage interface is noop, and not %.40q", is.Storage)
	}
	return nil
}

// driverNames lists the hardware types for which the daemon has a driver.
func (f *front) driverNames() []string {
	have := f.Provisioner.Drivers()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(hardwareTypes)), func(name string) bool {
		return !slices.ContainsFunc(have, func(d api.Driver) bool { return d.Scheme == hardwareTypes[name].scheme })
	})
}

// checkDriver returns an error with the status given, unless the daemon has the driver.
func (f *front) checkDriver(name string, status int) error {
	if names := f.driverNames(); !slices.Contains(names, name) {
		return faultf(status, "hostd has no driver %.40q; it has %s", name, strings.Join(names, ", "))
	}
	return nil
}

func (r *request) showDriver(name string, detail flag) object {
	shown := object{
		"name": encode(name), "type": encode("dynamic"), "hosts": encode([]string{conductor}),
		"links": encode(r.links("/drivers/" + name)), "properties": encode(r.links("/drivers/" + name + "/properties")),
	}
	if !detail {
		return shown
	}
	defaults := objectOf(fields{Driver: name}.inUse())
	for field, value := range defaults {
		shown["default_"+field], shown["enabled_"+field+"s"] = value, encode([]string{defaults.text(field)})
	}
	shown["enabled_boot_interfaces"] = encode(hardwareTypes[name].boot)
	shown["enabled_deploy_interfaces"] = encode([]string{defaults.text("deploy_interface"), liveInterface})
	shown["enabled_inspect_interfaces"] = encode(slices.Sorted(maps.Keys(inspectModes)))
	return shown
}

func (r *request) listDrivers() (map[string][]object, error) {
	query := r.URL.Query()
	detail, badDetail := parseFlag(cmp.Or(query.Get("detail"), "false"))
	kind, badKind := oneOf("dynamic", "classic")(cmp.Or(query.Get("type"), "dynamic"))
	list := []object{}
	for _, name := range r.driverNames() {
		if kind == "dynamic" {
			list = append(list, r.showDriver(name, detail))
		}
	}
	return map[string][]object{"drivers": list}, cmp.Or(badDetail, badKind)
}

func (r *request) getDriver() (object, error) {
	name := r.PathValue("driver")
	return r.showDriver(name, true), r.checkDriver(name, http.StatusNotFound)
}

func (r *request) getDriverProperties() (map[string]string, error) {
	name := r.PathValue("driver")
	return hardwareTypes[name].properties, r.checkDriver(name, http.StatusNotFound)
}

var conductorCollection = collection{name: "conductors", short: []string{"hostname", "conductor_group", "alive"}, sortKeys: []string{"hostname"}}

type conductorEntry struct{}

func (conductorEntry) id() (string, time.Time) { return conductor, time.Time{} }

func (conductorEntry) show(r *request, _ []string) (object, error) {
	return object{
		"hostname": encode(conductor), "conductor_group": encode(""), "alive": encode(true), "drivers": encode(r.driverNames()),
		"created_at": encode(moment(r.Provisioner.TenantSince(r.Scope.Tenant))), "updated_at": encode(moment(time.Now())),
		"links": encode(r.links("/conductors/" + conductor)),
	}, nil
}

func (r *request) listConductors() (object, error) {
	return conductorCollection.list(r, []entry{conductorEntry{}})
}

func (r *request) getConductor() (object, error) {
	if r.PathValue("conductor") != conductor {
		return nil, faultf(http.StatusNotFound, "the only conductor is %s", conductor)
	}
	return showOne(r, conductorEntry{})
}
