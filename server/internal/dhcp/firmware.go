package dhcp

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"

	"github.com/hostd-project/hostd/provisioner"
)

// Client is a machine, and the firmware or loader on it that sent the request.
type Client struct {
	provisioner.Machine
	Firmware Firmware
	// IPXE is set if the request comes from iPXE. Limited is set if that iPXE lacks HTTP or cannot start Linux.
	IPXE, Limited bool
	// Transaction is the same for all the packets of one exchange.
	Transaction [4]byte
}

// Firmware is how a client wants to boot.
type Firmware int

// The kinds of firmware.
const (
	// NotBooting wants only an address, as an OS does.
	NotBooting Firmware = iota
	Unsupported
	BIOS
	UEFI
	UEFIHTTP
)

const (
	pxeClass  = "PXEClient"
	httpClass = "HTTPClient"
	// uefiEnterprise is the number under which DHCPv6 carries those classes.
	uefiEnterprise = 343
)

// architectures are the values of option 93, and of DHCPv6's option 61. RFC 4578 and IANA disagree on
// whether x86-64 is 7 or 9, and so does firmware.
var architectures = map[uint16]struct {
	firmware Firmware
	arch     string
}{
	0: {BIOS, "amd64"}, 7: {UEFI, "amd64"}, 9: {UEFI, "amd64"}, 11: {UEFI, "arm64"},
	16: {UEFIHTTP, "amd64"}, 19: {UEFIHTTP, "arm64"},
}

// A Raspberry Pi's own loader claims to be an x86 BIOS.
var raspberryPiPrefixes = []string{"28:cd:c1", "2c:cf:67", "88:a2:9e", "b8:27:eb", "d8:3a:dd", "dc:a6:32", "e4:5f:01"}

// iPXE lists its features inside option 175.
const (
	optionIPXE     = dhcpv4.GenericOptionCode(175)
	featureHTTP    = 0x13
	featureBzImage = 0x18
	featureEFI     = 0x24
)

func identify(req *dhcpv4.DHCPv4, mac string) Client {
	c := Client{Machine: provisioner.Machine{MAC: mac}, Transaction: req.TransactionID}
	// Some ROMs send no GUID. Its first three fields are little-endian, as in SMBIOS.
	if guid := req.Options.Get(dhcpv4.OptionClientMachineIdentifier); len(guid) == 17 && guid[0] == 0 {
		id := uuid.UUID(guid[1:])
		slices.Reverse(id[0:4])
		slices.Reverse(id[4:6])
		slices.Reverse(id[6:8])
		c.UUID = id.String()
	}
	if class := req.ClassIdentifier(); !strings.HasPrefix(class, pxeClass) && !strings.HasPrefix(class, httpClass) {
		return c
	}
	var code uint16 // the oldest ROMs send none, and are BIOSes
	if value := req.Options.Get(dhcpv4.OptionClientSystemArchitectureType); len(value) >= 2 {
		code = binary.BigEndian.Uint16(value)
	}
	kind, ok := architectures[code]
	if !ok || (kind.firmware == BIOS && slices.Contains(raspberryPiPrefixes, mac[:8])) {
		c.Firmware = Unsupported
		return c
	}
	c.Firmware, c.Arch = kind.firmware, kind.arch

	raw := req.Options.Get(optionIPXE)
	// An operator's iPXE may have another user class, but it still lists its features.
	c.IPXE = len(raw) > 0 || bytes.Contains(req.Options.Get(dhcpv4.OptionUserClassInformation), []byte("iPXE"))
	if len(raw) > 0 {
		features := dhcpv4.Options{}
		_ = features.FromBytes(raw) // what cannot be read counts as absent
		format := uint8(featureEFI)
		if c.Firmware == BIOS {
			format = featureBzImage
		}
		c.Limited = features[featureHTTP] == nil || features[format] == nil
	}
	return c
}

func identify6(req *dhcpv6.Message, mac string) Client {
	c := Client{Machine: provisioner.Machine{MAC: mac}}
	// Firmware and iPXE use the system's UUID, in byte orders that differ. A host is matched in any.
	if duid, ok := req.Options.ClientID().(*dhcpv6.DUIDUUID); ok {
		c.UUID = uuid.UUID(duid.UUID).String()
	}
	codes := req.Options.ArchTypes()
	if len(codes) == 0 || !req.IsOptionRequested(dhcpv6.OptionBootfileURL) {
		return c
	}
	kind, ok := architectures[uint16(codes[0])]
	if !ok {
		c.Firmware = Unsupported
		return c
	}
	c.Firmware, c.Arch = kind.firmware, kind.arch
	c.IPXE = slices.ContainsFunc(req.Options.UserClasses(), func(class []byte) bool { return bytes.Contains(class, []byte("iPXE")) })
	return c
}
