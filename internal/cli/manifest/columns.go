package manifest

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hostd-project/hostd/api"
)

// field is what a column holds. One with a path in a host's spec is that path.
type field string

const (
	fieldName      field = "name"
	fieldTenant    field = "tenant"
	fieldNamespace field = "namespace"
	fieldUsername  field = "username"
	fieldPassword  field = "password"
	fieldLabels    field = "labels"
	fieldTags      field = "tags"
	fieldLabel     field = "label"
	fieldNotes     field = "description"
	fieldAddress   field = "address"
	fieldAddress4  field = "IPv4 address"
	fieldAddress6  field = "IPv6 address"
	fieldNetmask   field = "netmask"
	fieldGateway   field = "gateway"
	fieldDNS       field = "dns"
	fieldVLAN      field = "vlan"
	fieldMTU       field = "mtu"

	fieldBMC         field = "bmc.address"
	fieldCredential  field = "bmc.credential" //nolint:gosec // a field's name
	fieldFingerprint field = "bmc.fingerprint"
	fieldMAC         field = "mac"
	fieldSerial      field = "serial"
	fieldServiceTag  field = "service tag"
	fieldRootDisk    field = "rootDisk"
	fieldBootMode    field = "bootMode"
	fieldSecureBoot  field = "secureBoot"
	fieldArch        field = "arch"
	fieldRamdisk     field = "ramdisk"
	fieldInspect     field = "inspect"
	fieldCleaning    field = "cleaning"
	fieldAdopt       field = "adopt"
	fieldAllowReboot field = "allowReboot"
	fieldHeld        field = "held"
	fieldProtected   field = "protected"
	fieldMaintenance field = "maintenance"

	fieldRecordConsole field = "recordConsole"
)

// headings has the field of each heading, folded.
var headings = sync.OnceValue(func() map[string]field {
	all := map[string]field{}
	add := func(prefix string, spellings map[field]string) {
		for f, words := range spellings {
			for word := range strings.FieldsSeq(words) {
				all[prefix+word] = f
			}
		}
	}
	add("", map[field]string{ //nolint:gosec // headings
		fieldName:   "name host hostname node nodename server servername machine machinename",
		fieldTenant: "tenant", fieldNamespace: "namespace ns",
		fieldUsername: "username user login", fieldPassword: "password pass passwd pwd pw",
		fieldCredential: "credential credentials credentialname credentialsname", fieldFingerprint: "fingerprint",
		fieldLabels: "labels label", fieldTags: "tags", fieldNotes: "description",
		// Not "addresses": that is what -o csv reports of the OS, without its gateways, VLANs and bonds.
		fieldAddress:  "address ip ipaddress ipaddr cidr hostip osip staticip primaryip",
		fieldAddress4: "ipv4 ipv4address primaryipv4 primaryip4", fieldAddress6: "ipv6 ipv6address primaryipv6 primaryip6",
		fieldNetmask: "netmask mask subnetmask prefix prefixlength",
		fieldGateway: "gateway gateways gw defaultgateway router",
		fieldDNS:     "dns dnsserver dnsservers nameserver nameservers", fieldVLAN: "vlan vlanid", fieldMTU: "mtu",
		fieldMAC:    "mac macaddress macaddr bootmac bootmacaddress pxemac pxemacaddress nicmac provisioningmac",
		fieldSerial: "serial serialnumber serialno sn systemserial systemserialnumber", fieldServiceTag: "servicetag svctag",
		fieldRootDisk: "rootdisk rootdevice rootdevicehints rootdiskhints bootdisk installdisk disk",
		fieldBootMode: "bootmode", fieldSecureBoot: "secureboot", fieldArch: "arch architecture", fieldRamdisk: "ramdisk",
		fieldInspect: "inspect inspection inspectionmode", fieldCleaning: "cleaning cleaningmode automatedcleaningmode",
		fieldAdopt: "adopt adopted externallyprovisioned", fieldAllowReboot: "allowreboot", fieldHeld: "held hold",
		fieldProtected: "protected protect", fieldMaintenance: "maintenance", fieldRecordConsole: "recordconsole",
	})
	for bmc := range strings.FieldsSeq("bmc ipmi redfish idrac drac ilo xcc imm cimc oob") {
		all[bmc] = fieldBMC
		add(bmc, map[field]string{ //nolint:gosec // headings
			fieldBMC: "address addr ip ipaddress url host hostname endpoint", fieldUsername: "username user login",
			fieldPassword: "password pass passwd pwd pw", fieldCredential: "credential credentials", fieldFingerprint: "fingerprint",
		})
	}
	return all
})

type column struct {
	heading string
	field   field
	// label is the key, if the column is one label.
	label string
}

func columnOf(heading string) column {
	c := column{heading: trim(heading)}
	for _, prefix := range []string{"label:", "label.", "labels."} {
		if len(c.heading) > len(prefix) && strings.EqualFold(c.heading[:len(prefix)], prefix) {
			c.field, c.label = fieldLabel, trim(c.heading[len(prefix):])
			return c
		}
	}
	if c.field = headings()[fold(heading)]; c.field == "" {
		// "Password (optional)" is one. "MAC (BMC)" and "IP (iDRAC)" are not the host's own.
		name, remark, _ := strings.Cut(heading, "(")
		if headings()[fold(remark)] == fieldBMC {
			name = remark + name
		}
		c.field = headings()[fold(name)]
	}
	return c
}

var (
	scientific = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d([.,]\d+)?[Ee][+-]\d{2,3}$`) })
	date       = sync.OnceValue(func() *regexp.Regexp {
		const month = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
		return regexp.MustCompile(`^(\d\d?-` + month + `(-\d\d)?|` + month + `-\d\d)$`)
	})
)

// checkIntact refuses what a spreadsheet makes of a value that it misreads.
func checkIntact(f field, text string) error {
	const advice = "; format the column as text, and enter the value again"
	switch {
	case slices.Contains([]string{"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"}, text):
		return errors.New("it is a spreadsheet's error, in place of a value" + advice)
	case scientific().MatchString(text):
		return errors.New("a spreadsheet has turned it into a number in scientific notation, and digits are lost" + advice)
	case (f == fieldName || f == fieldPassword) && date().MatchString(text):
		return errors.New("a spreadsheet has turned it into a date" + advice)
	case f == fieldMAC && len(text) < 12 && strings.Trim(text, "0123456789") == "":
		return errors.New("a spreadsheet has turned it into a number, and dropped the zeros in front" + advice)
	}
	return nil
}

var synonyms = map[field]map[string]string{
	fieldArch:     {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"},
	fieldBootMode: {"bios": string(api.BootLegacy), "efi": string(api.BootUEFI)},
	fieldInspect:  {"fast": string(api.InspectBMC)},
}

// synonym returns hostd's word for a value that others spell differently. The daemon checks the result.
func synonym(f field, text string) string {
	if text = strings.ToLower(text); text == "disabled" || text == "no" || text == "off" {
		return "none"
	}
	return cmp.Or(synonyms[f][text], text)
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || r == '|' || isBlank(r) })
}

var notInKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^A-Za-z0-9]+|[^A-Za-z0-9._/-]+`) })

// tagKey makes a label's key of a tag, which is free text. Needs Repair becomes needs-repair, as its slug in NetBox does.
// It returns "" for a tag of which nothing is left.
func (r *Reader) tagKey(line int, tag string) string {
	if !notInKey().MatchString(tag) {
		return tag
	}
	key := strings.Trim(strings.ToLower(notInKey().ReplaceAllString(tag, "-")), "-")
	if key == "" {
		r.note(line, "the tag %.60q is not applied, since a label needs a Latin letter or a digit", tag)
	} else {
		r.note(line, "the tag %.60q becomes the label %.60s", tag, key)
	}
	return key
}

// parseLabels reads K=V pairs, and passes each key through keyOf, which can drop it. A space parts them only where a value could not hold it.
func parseLabels(text string, into object, keyOf func(string) string) error {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",;|\n", r) }) {
		pairs := []string{part}
		if strings.Count(part, "=") > 1 {
			pairs = strings.FieldsFunc(part, isBlank)
		}
		for _, pair := range pairs {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				key, value, _ = strings.Cut(pair, ":")
			}
			named := trim(key) != ""
			key, value = keyOf(trim(key)), trim(value)
			switch old, twice := into[key]; {
			case trim(pair) == "", named && key == "":
			case key == "" || strings.ContainsFunc(key, isBlank):
				return errors.New("want KEY=VALUE, with ; between labels")
			case twice && old != value:
				return errors.New("it gives a label two values")
			default:
				into[key] = value
			}
		}
	}
	return nil
}
