package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
	machine "github.com/hostd-project/hostd/internal/identity"
)

// readInventory reads a table with a host in each row.
func (r *Reader) readInventory(text string) {
	header, t := findHeader(text)
	if t == nil {
		r.fault(0, "found no header in the first %d lines; want a name column and at least one more, as in name,bmc,username,password, "+
			"with commas, semicolons or tabs between the columns", maxTitleLines)
		return
	}
	columns, ok := r.columns(t.line-1, header)
	for ok && t.rest != "" && !r.full {
		line := t.line
		row, closed := t.next()
		switch {
		case len(row) == 0, slices.EqualFunc(row, header, func(a, b cell) bool { return trim(a.text) == trim(b.text) }):
		case isComment(row, columns), isMarkdown(row):
		default:
			r.draft(api.KindHost, line, func(d *draft) {
				switch {
				case !closed:
					r.fault(line, `a value begins with a quote and does not end with one; put it all in quotes, and double each " inside`)
				case len(row) > len(columns):
					r.fault(line, "the row has %d values, and the header %d; put a value that holds %q in quotes", len(row), len(columns), t.separator)
				default:
					r.readRow(d, columns, row)
				}
			})
		}
	}
}

// isComment does not take a password that begins with # for one.
func isComment(row []cell, columns []column) bool {
	first := row[0].text
	return strings.HasPrefix(first, "#") && checkIntact("", first) == nil &&
		(len(row) == 1 || columns[0].field == fieldName || columns[0].field == fieldBMC)
}

// isMarkdown reports whether a row is the fence of a code block, or the rule below a table's header.
func isMarkdown(row []cell) bool {
	if len(row) == 1 && (strings.HasPrefix(row[0].text, "```") || strings.HasPrefix(row[0].text, "~~~")) {
		return true
	}
	return !slices.ContainsFunc(row, func(c cell) bool { return strings.Trim(c.text, "-:") != "" })
}

func (r *Reader) columns(line int, header []cell) (columns []column, ok bool) {
	if len(header) > maxColumns {
		r.fault(line, "there are more than %d columns", maxColumns)
		return nil, false
	}
	ok = true
	var unknown []string
	for _, heading := range header {
		c := columnOf(heading.text)
		same := slices.IndexFunc(columns, func(other column) bool { return other.field == c.field && other.label == c.label })
		switch {
		case c.field == "" && c.heading != "":
			unknown = append(unknown, fmt.Sprintf("%.60q", c.heading))
		case c.field != "" && same >= 0:
			r.fault(line, "the columns %.60q and %.60q both mean %s; remove or rename one", columns[same].heading, c.heading, c.field)
			ok = false
		}
		columns = append(columns, c)
	}
	if len(unknown) > 0 {
		r.note(line, "unknown columns are not applied: %s; to make a label of one, call it label:KEY", strings.Join(unknown, ", "))
	}
	return columns, ok
}

func (r *Reader) readRow(d *draft, columns []column, row []cell) {
	network := map[field]string{}
	for i, c := range row {
		col, text := columns[i], trim(c.text)
		if col.heading == "" && text != "" {
			r.note(d.at.Line, "column %d has no heading, and is not applied", i+1)
		}
		if text == "" || col.field == "" {
			continue
		}
		if col.field == fieldPassword && text != c.text {
			// It was in quotes, or it would have lost them already.
			r.note(d.at.Line, "a password in quotes begins or ends with a space, which is kept")
			text = c.text
		}
		if col.field == fieldVLAN || col.field == fieldMTU {
			text = writtenOut(text)
		}
		err := checkIntact(col.field, text)
		if err == nil {
			err = r.setCell(d, col, text, network)
		}
		switch {
		case err == nil:
		case col.field == fieldPassword || col.field == fieldBMC:
			r.fault(d.at.Line, "%s: %v", col.heading, err)
		default:
			r.fault(d.at.Line, "%s is %.60q: %v", col.heading, text, err)
		}
	}
	if len(network) > 0 {
		if err := setNetwork(d.spec, network); err != nil {
			r.fault(d.at.Line, "host %.80q: %v", d.Name, err)
		}
	}
	if d.login != (api.Login{}) && d.spec.text(string(fieldCredential)) != "" {
		r.fault(d.at.Line, "give a credential, or a username and password, not both")
	}
}

func (r *Reader) setCell(d *draft, col column, text string, network map[field]string) (err error) {
	path := string(col.field)
	switch col.field {
	case fieldName:
		d.Name = text
	case fieldTenant:
		d.Tenant = text
	case fieldNamespace:
		d.Namespace = text
	case fieldUsername:
		d.login.Username = text
	case fieldPassword:
		if d.login.Password = api.Secret(text); strings.Contains(text, "\n") {
			return errors.New("it has more than one line; look for a stray quote")
		}
	case fieldLabels:
		return parseLabels(text, d.labels, func(key string) string { return key })
	case fieldTags:
		return parseLabels(text, d.labels, func(tag string) string { return r.tagKey(d.at.Line, tag) })
	case fieldLabel:
		d.labels[col.label] = text
	case fieldNotes:
		d.annotations[path] = text
	case fieldAddress, fieldAddress4, fieldAddress6, fieldNetmask, fieldGateway, fieldDNS, fieldVLAN, fieldMTU:
		network[col.field] = text
	case fieldBMC:
		text, err = bmcAddress(text)
		d.spec.set(path, text)
	case fieldMAC:
		if d.spec[path], err = api.ParseMAC(strings.Join(strings.FieldsFunc(text, isBlank), "")); err != nil {
			return errors.New("want a NIC's six bytes in hex, such as 52:54:00:12:34:56")
		}
	case fieldSerial, fieldServiceTag:
		// A sheet with both has the number that a Dell reports under Service Tag.
		if !machine.Placeholder(text) && (col.field == fieldServiceTag || d.spec[string(fieldSerial)] == nil) {
			d.spec[string(fieldSerial)] = text
		}
	case fieldRootDisk:
		d.spec[path], err = r.rootDisk(text)
	case fieldAdopt, fieldAllowReboot, fieldHeld, fieldProtected, fieldSecureBoot, fieldRecordConsole:
		d.spec[path], err = parseBool(text)
	case fieldBootMode, fieldArch, fieldInspect, fieldCleaning:
		d.spec[path] = synonym(col.field, text)
	case fieldMaintenance:
		// It is a reason, and "no" would pause the host.
		if on, err := parseBool(text); err == nil && !on {
			text = ""
		}
		d.spec[path] = text
	default:
		d.spec.set(path, text)
	}
	return err
}

func (r *Reader) rootDisk(text string) (object, error) {
	for _, prefix := range []string{"/dev/", "sd", "vd", "nvme", "mmcblk"} {
		if strings.HasPrefix(text, prefix) && !strings.Contains(text, "=") {
			text = "devicePath=" + text
		}
	}
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' })
	for i, part := range parts {
		key, value, _ := strings.Cut(part, "=")
		parts[i] = trim(key) + "=" + trim(value)
	}
	return r.opts.ParseHints(strings.Join(parts, ","))
}

// setNetwork makes a host's one interface from a row's cells.
func setNetwork(spec object, cells map[field]string) error {
	var link api.LinkSettings
	// NetBox's IP Address repeats one of its IPv4 Address and IPv6 Address.
	addresses := trim(cells[fieldAddress] + " " + cells[fieldAddress4] + " " + cells[fieldAddress6])
	if addresses == "" {
		return errors.New("the row has network settings and no address; give one, or write dhcp as the address")
	}
	for _, text := range splitList(strings.NewReplacer(" /", "/", "/ ", "/").Replace(addresses)) {
		if strings.EqualFold(text, "dhcp") {
			link.DHCP4 = true
			continue
		}
		netmask := cells[fieldNetmask]
		if strings.Contains(text, ":") && strings.Contains(addresses, ".") {
			netmask = "" // it is the IPv4 address's
		}
		address, err := withPrefix(text, netmask)
		if err != nil {
			return err
		}
		if !slices.Contains(link.Addresses, address) {
			link.Addresses = append(link.Addresses, address)
		}
	}
	link.Gateways = splitList(cells[fieldGateway])
	vlan, vlanErr := wholeNumber(fieldVLAN, cells)
	mtu, mtuErr := wholeNumber(fieldMTU, cells)
	nic := api.Interface{LinkSettings: link}
	if vlan != 0 {
		nic = api.Interface{VLANs: []api.VLAN{{ID: vlan, LinkSettings: link}}}
	}
	nic.MTU = mtu
	spec.set("network.interfaces", []api.Interface{nic})
	if dns := splitList(cells[fieldDNS]); len(dns) > 0 {
		spec.set("network.dns", dns)
	}
	return cmp.Or(vlanErr, mtuErr)
}

func withPrefix(address, netmask string) (string, error) {
	if _, err := netip.ParseAddr(address); err != nil {
		return address, nil //nolint:nilerr // it has its prefix, or the daemon says what is wrong
	}
	if netmask == "" {
		return "", fmt.Errorf("the address %s needs its prefix length, such as /24 or /64, or a netmask column; "+
			"if it is the BMC's address, call the column bmc", address)
	}
	if mask := net.ParseIP(netmask).To4(); mask != nil {
		ones, bits := net.IPMask(mask).Size()
		if bits == 0 {
			return "", fmt.Errorf("%s is not a netmask", netmask)
		}
		netmask = strconv.Itoa(ones)
	}
	return address + "/" + strings.TrimPrefix(netmask, "/"), nil
}

// writtenOut makes 100 of 1.00E+02. It leaves 1.23E+03, which has lost a digit.
func writtenOut(text string) string {
	mantissa, exponent, _ := strings.Cut(strings.ToUpper(text), "E+")
	digits := strings.NewReplacer(".", "", ",", "").Replace(mantissa)
	if n, err := strconv.Atoi(exponent); err == nil && scientific().MatchString(text) && n < len(digits) && strings.Trim(digits[n+1:], "0") == "" {
		return digits[:n+1]
	}
	return text
}

// wholeNumber also takes the 100.0 and 9,000 of a spreadsheet. Neither a VLAN nor an MTU has a fraction.
func wholeNumber(f field, cells map[field]string) (int, error) {
	text := cmp.Or(cells[f], "0")
	for _, zeros := range []string{".00", ",00", ".0", ",0"} {
		text = strings.TrimSuffix(text, zeros)
	}
	if parts := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '.' || isBlank(r) }); len(parts) == 2 &&
		len(parts[0]) == 1 && len(parts[1]) == 3 {
		text = parts[0] + parts[1]
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %.60q: want a whole number", f, cells[f])
	}
	return n, nil
}
