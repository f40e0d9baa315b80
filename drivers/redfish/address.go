package redfish

import (
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/hostname"
	"github.com/hostd-project/hostd/drivers/ipmi"
)

const (
	rootPath    = "/redfish/v1"
	systemsPath = rootPath + "/Systems"
)

type scheme struct {
	name string
	boot api.BootMethod
}

var schemes = []scheme{
	{"redfish", api.BootByNetwork},
	{"redfish-virtualmedia", api.BootByVirtualMedia},
	{"redfish-uefihttp", api.BootByHTTP},
	{"idrac-redfish", api.BootByNetwork},
	{"idrac-virtualmedia", api.BootByVirtualMedia},
	{"ilo5-redfish", api.BootByNetwork},
	{"ilo5-virtualmedia", api.BootByVirtualMedia},
}

// address is a checked and normalised BMC address.
type address struct {
	boot      api.BootMethod
	protocol  string // http or https
	host      string
	port      string
	system    string
	basicAuth bool
	legacyTLS bool
	cd        string // the boot target of the virtual CD, if the address names it
	// console is the way to the console, if the address names it, and ipmiOptions are passed on to the IPMI driver for that.
	console     consoleRoute
	ipmiOptions string
}

// parseAddress quotes no part of the address in its errors, since a mistyped
// password can end up in any of them.
func parseAddress(u *url.URL) (address, error) {
	invalid := func(why string) (address, error) {
		return address{}, api.Errorf(api.CodeInvalid, "the BMC address %s", why)
	}
	if u == nil {
		return invalid("is missing")
	}
	name, protocol, explicit := strings.Cut(strings.ToLower(u.Scheme), "+")
	if !explicit {
		protocol = "https"
	}
	i := slices.IndexFunc(schemes, func(s scheme) bool { return s.name == name })
	if i < 0 || protocol != "http" && protocol != "https" {
		return address{}, api.Errorf(api.CodeUnknownScheme, "the BMC address does not have a Redfish scheme, such as redfish:// or redfish-virtualmedia://")
	}
	a := address{boot: schemes[i].boot, protocol: protocol}
	var err error
	if a.host, a.port, err = hostname.Parse(u, standardPort(protocol)); err != nil {
		return invalid(err.Error())
	}

	switch p := path.Clean("/" + u.Path); {
	case p == "/" || strings.EqualFold(p, "/redfish") || strings.EqualFold(p, rootPath) || strings.EqualFold(p, systemsPath):
	case strings.EqualFold(path.Dir(p), systemsPath) && len(p) <= api.MaxTextLength:
		a.system = systemsPath + "/" + url.PathEscape(path.Base(p))
	default:
		return invalid("must have no path, or that of a system: " + systemsPath + "/ID")
	}

	known := u.Fragment == ""
	for option := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' }) {
		value, isCD := strings.CutPrefix(option, "cd=")
		value, _ = url.QueryUnescape(value)
		cd := slices.IndexFunc(cdTargets, func(t string) bool { return strings.EqualFold(t, value) })
		switch name, setting, _ := strings.Cut(option, "="); {
		case name == "console":
			route, ok := parseConsoleOption(setting)
			if !ok || a.console.protocol != "" {
				return invalid("takes one ?console= of ipmi, ssh, ipmi:PORT and ssh:PORT")
			}
			a.console = route
		case name == "privilegelevel" || name == "cipher":
			a.ipmiOptions += option + "&"
			if _, err := ipmi.New().Locate(&url.URL{Scheme: "ipmi", Host: u.Host, RawQuery: a.ipmiOptions}); err != nil {
				return invalid("takes ?privilegelevel=ADMINISTRATOR|OPERATOR and ?cipher=17|3 for the console, each once")
			}
		case option == "auth=basic":
			a.basicAuth = true
		case option == "tls=legacy":
			a.legacyTLS = true
		case !isCD:
			known = false
		case cd < 0 || a.cd != "":
			return invalid("takes one ?cd= of " + strings.Join(cdTargets, ", "))
		default:
			a.cd = cdTargets[cd]
		}
	}
	if !known {
		return invalid("takes no options but ?auth=basic, ?tls=legacy and ?cd=TARGET, and ?console=, ?privilegelevel= and ?cipher= for the console, joined by &")
	}
	if a.legacyTLS && protocol == "http" {
		return invalid("cannot have both +http and ?tls=legacy")
	}
	return a, nil
}

func (a address) hostPort() string { return net.JoinHostPort(a.host, a.port) }

func (a address) origin() string {
	return (&url.URL{Scheme: a.protocol, Host: a.hostPort()}).String()
}

// endpoint leaves out both standard ports, as one BMC answers on the two.
func (a address) endpoint() string {
	a.host = strings.TrimSuffix(a.host, ".")
	if a.port == "80" || a.port == "443" {
		return strings.TrimSuffix(a.hostPort(), ":"+a.port)
	}
	return a.hostPort()
}

// systemID spells the link to a system as Locate spells an address's path.
func systemID(link string) string {
	u, err := url.Parse(link)
	if err != nil {
		return link
	}
	p := path.Clean("/" + u.Path)
	if strings.EqualFold(path.Dir(p), systemsPath) {
		return systemsPath + "/" + url.PathEscape(path.Base(p))
	}
	return (&url.URL{Path: p}).EscapedPath()
}
