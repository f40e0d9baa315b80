package ironic

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// bmc is how a node's fields say that its BMC is reached.
type bmc struct {
	address  string
	username string
	// password is empty once the host has it.
	password api.Secret
}

// bootSchemes has the Redfish schemes that do not boot from the network, by boot interface.
var bootSchemes = map[string]string{
	"redfish-virtual-media": "redfish-virtualmedia", "idrac-redfish-virtual-media": "redfish-virtualmedia", "redfish-https": "redfish-uefihttp",
}

func (f fields) passwordKey() string { return hardwareTypes[f.Driver].scheme + "_password" }

func (f fields) address() string {
	return f.DriverInfo.text(hardwareTypes[f.Driver].scheme + "_address")
}

// checkRedirect refuses a new address for a password that waits in driver_info, as a host does for the one that it has.
func (f fields) checkRedirect(before fields) error {
	waiting, _ := before.bmc("")
	if waiting.password != "" && before.address() != "" && f.address() != before.address() && f.DriverInfo.text(f.passwordKey()) == mask {
		return badRequest("changing the BMC address needs the password again")
	}
	return nil
}

// bmc translates driver_info. Its errors quote no value, since a password can end up in the wrong key.
func (f fields) bmc(nodeUUID string) (b bmc, err error) {
	scheme, info := hardwareTypes[f.Driver].scheme, f.DriverInfo
	b.username = info.text(scheme + "_username")
	if password := info.text(f.passwordKey()); password != mask {
		b.password = api.Secret(password)
	}
	switch {
	case f.Driver == fakeHardware:
		return bmc{address: "fake://" + nodeUUID}, nil
	case scheme == "":
		return b, cannot("the driver %.40q cannot be set up through Ironic's API", f.Driver)
	case f.address() == "":
		return b, invalid("driver_info lacks %s_address", scheme)
	case b.username == "" || info.text(f.passwordKey()) == "":
		return b, invalid("driver_info needs %[1]s_username and %[1]s_password", scheme)
	case scheme == "ipmi":
		b.address, err = ipmiAddress(info)
	default:
		b.address, err = redfishAddress(info, f.inUse().Boot)
	}
	return b, err
}

func ipmiAddress(info object) (string, error) {
	switch {
	case cmp.Or(info.text("ipmi_bridging"), "no") != "no": // the commands would go to the wrong machine
		return "", cannot("hostd does not bridge IPMI, so ipmi_bridging must be no")
	case cmp.Or(info.text("ipmi_protocol_version"), "2.0") != "2.0":
		return "", cannot("hostd speaks only IPMI 2.0")
	case info.text("ipmi_hex_kg_key") != "":
		return "", cannot("ipmi_hex_kg_key cannot be given here; use `hostctl credential set --ipmi-key-file`")
	}
	options := url.Values{}
	for option, key := range map[string]string{"privilegelevel": "ipmi_priv_level", "cipher": "ipmi_cipher_suite"} {
		if value := info.text(key); value != "" {
			options.Set(option, value)
		}
	}
	host := net.JoinHostPort(strings.Trim(info.text("ipmi_address"), "[]"), cmp.Or(info.text("ipmi_port"), "623"))
	return (&url.URL{Scheme: "ipmi", Host: host, RawQuery: options.Encode()}).String(), nil
}

func redfishAddress(info object, bootInterface string) (string, error) {
	given := strings.TrimSpace(info.text("redfish_address"))
	if !strings.Contains(given, "://") {
		given = "https://" + given
	}
	u, err := url.Parse(given)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return "", invalid("redfish_address must be http(s)://HOST[:PORT]")
	}
	if _, err := parseFlag(cmp.Or(info.text("redfish_verify_ca"), "true")); err != nil {
		return "", cannot("redfish_verify_ca must be true or false, since hostd reads no path from a client; give the CA with `hostctl host set NAME --bmc-ca FILE`")
	}
	u.Scheme = strings.TrimSuffix(cmp.Or(bootSchemes[bootInterface], "redfish")+"+"+u.Scheme, "+https")
	u.Path = cmp.Or(info.text("redfish_system_id"), u.Path)
	if info.text("redfish_auth_type") == "basic" {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&auth=basic", "&")
	}
	return u.String(), nil
}

// fieldsOfHost describes a host that was made by other means.
func fieldsOfHost(n *nodeapi.Node) fields {
	f := fields{Driver: cmp.Or(n.DriverName, "manual-management")}
	u, err := url.Parse(n.Address)
	switch {
	case err != nil:
	case n.DriverName == "fake":
		f.Driver = fakeHardware
	case n.DriverName == "ipmi":
		f.DriverInfo = object{"ipmi_address": encode(u.Hostname()), "ipmi_port": encode(text(u.Port()))}
	case n.DriverName == "redfish":
		origin := url.URL{Scheme: "https", Host: u.Host, RawQuery: u.RawQuery}
		if strings.HasSuffix(u.Scheme, "+http") {
			origin.Scheme = "http"
		}
		f.DriverInfo = object{"redfish_address": encode(origin.String()), "redfish_system_id": encode(text(u.Path))}
		f.Boot = map[api.BootMethod]string{api.BootByVirtualMedia: "redfish-virtual-media", api.BootByHTTP: "redfish-https"}[n.Driver.Boot]
	}
	if f.DriverInfo != nil {
		f.DriverInfo[n.DriverName+"_username"], f.DriverInfo[f.passwordKey()] = encode(n.Username), encode(mask)
	}
	if n.Spec.Inspect != api.InspectAgent && n.DriverName == "redfish" {
		f.Inspect = "redfish"
	}
	capabilities := "boot_mode:uefi"
	if n.Spec.BootMode == api.BootLegacy {
		capabilities = "boot_mode:bios"
	} else if n.Spec.SecureBoot {
		capabilities += ",secure_boot:true"
	}
	f.Properties = object{"capabilities": encode(capabilities)}
	return f
}
