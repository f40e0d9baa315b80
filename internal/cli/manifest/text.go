package manifest

import (
	"bytes"
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"unicode"

	"github.com/hostd-project/hostd/internal/base/textfile"
)

// decodeText returns a file as UTF-8 whose lines end with \n.
func decodeText(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return "", errors.New("it is a workbook (.xlsx, .xls or .ods) or a ZIP archive; save the sheet as CSV UTF-8")
	}
	text, err := textfile.Decode(data)
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	return strings.TrimSuffix(text, "\x1a"), err // DOS ends a file with ^Z
}

// isBlank includes the invisible characters that come along with pasted text.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r)
}

func trim(text string) string { return strings.TrimFunc(text, isBlank) }

// fold makes the spellings of a name equal: BMC Address, bmc_address and bmcAddress.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on", "1", "x", "✓", "✔", "wahr", "vrai":
		return true, nil
	case "false", "no", "n", "off", "0", "falsch", "faux":
		return false, nil
	}
	return false, errors.New("want yes or no")
}

// bmcAddress turns what is pasted from a browser or an address manager into an address. Its errors
// quote nothing, as a URL can hold a password.
func bmcAddress(text string) (string, error) {
	if strings.Trim(text, "0123456789, ") == "" && text != "" {
		return "", errors.New("it is a number, so a spreadsheet may have dropped an IP address's dots; format the column as text, and enter it again")
	}
	// An address manager such as NetBox gives the subnet's prefix length too.
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr().String(), nil
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" {
		return text, nil //nolint:nilerr // the daemon knows the other forms
	}
	switch {
	case u.User != nil:
		return "", errors.New("it holds a login; give the username and password separately")
	case u.Scheme == "http":
		return "", errors.New("http:// would send the password in the clear; write https://, or redfish+http:// if that is meant")
	case strings.HasPrefix(strings.ToLower(u.Path), "/redfish/v1/systems/"):
		return "redfish://" + u.Host + u.EscapedPath(), nil
	}
	return strings.TrimSuffix(u.Host, ":443"), nil
}
