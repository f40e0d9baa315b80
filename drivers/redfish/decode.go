package redfish

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// decode is lenient: a field of the wrong type is left empty, and the rest is kept.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		// Firmware copies strings from the hardware as they are, with NULs and line ends.
		err = json.Unmarshal(bytes.Map(func(r rune) rune {
			if r < ' ' || r == '\ufeff' {
				return ' '
			}
			return r
		}, data), into)
	}
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || err == nil {
		return nil
	}
	return failf(api.CodeBMCRefused, "the reply is not JSON; check that the address is that of a Redfish BMC")
}

// link leads to a resource. It may come as an object or as a bare string.
type link struct{ Path string }

func (l *link) UnmarshalJSON(data []byte) error {
	var object struct {
		ID   string `json:"@odata.id"`
		Href string // iLO 4
	}
	if json.Unmarshal(data, &object.ID) != nil {
		_ = decode(data, &object) // junk is no link
	}
	if l.Path = strings.TrimSpace(cmp.Or(object.ID, object.Href)); strings.HasPrefix(l.Path, "redfish/") {
		l.Path = "/" + l.Path
	}
	return nil
}

// number is a quantity that may come as a number, a string or null. Junk reads as 0.
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	if v, err := strconv.ParseFloat(strings.Trim(string(data), `" `), 64); err == nil && v >= 0 && v < 1<<62 {
		*n = number(v)
	}
	return nil
}

// count returns 0 for more than any machine has of anything.
func (n number) count() int {
	if n > 1<<24 {
		return 0
	}
	return int(n)
}

// toggle is a boolean that may come as a string. Junk leaves it unknown.
type toggle struct{ on *bool }

func (t *toggle) UnmarshalJSON(data []byte) error {
	switch strings.ToLower(strings.Trim(string(data), `" `)) {
	case "true", "enabled":
		t.on = new(true)
	case "false", "disabled":
		t.on = new(false)
	}
	return nil
}
