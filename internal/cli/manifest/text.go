package manifest

import (
	"bytes"
	"errors"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns a file as UTF-8 whose lines end with \n.
func decodeText(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return "", errors.New("it is a workbook (.xlsx, .xls or .ods) or a ZIP archive; save the sheet as CSV UTF-8")
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	from := encoding.Nop
	switch zero := bytes.IndexByte(data, 0); {
	case zero == 0:
		from = utf.UTF16(utf.BigEndian, utf.IgnoreBOM)
	case zero == 1:
		from = utf.UTF16(utf.LittleEndian, utf.IgnoreBOM)
	case !utf8.Valid(data):
		from = charmap.Windows1252
	}
	data, _, err := transform.Bytes(utf.BOMOverride(from.NewDecoder()), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it holds a NUL character, or is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
	}
	// A mark in the middle is left by joining files, and ^Z at the end by DOS.
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	return strings.TrimSuffix(text, "\x1a"), nil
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

// bmcAddress turns what is pasted from a browser into an address. Its errors
// quote nothing, as a URL can hold a password.
func bmcAddress(text string) (string, error) {
	if strings.Trim(text, "0123456789, ") == "" && text != "" {
		return "", errors.New("it is a number, so a spreadsheet may have dropped an IP address's dots; format the column as text, and enter it again")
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
