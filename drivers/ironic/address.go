package ironic

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
)

// site is one Ironic, and the way to log in to it.
type site struct {
	// origin is SCHEME://HOST:PORT, and prefix is the path up to /v1.
	origin, prefix string
	keystone       keystone
}

// keystone is zero for an Ironic that has none.
type keystone struct {
	origin, prefix, fingerprint                   string
	userDomain, project, projectID, projectDomain string
}

type address struct {
	site
	node string
	// instance is what the node held when it was adopted.
	instance string
}

var (
	segmentPattern = regexp.MustCompile(`^[A-Za-z0-9_~-][A-Za-z0-9._~-]*$`)
	options        = []string{"keystone", "keystone-fingerprint", "project", "project-id", "project-domain", "user-domain", "system", "instance"}
)

func invalid(format string, args ...any) error { return api.Errorf(api.CodeInvalid, format, args...) }

func parseAddress(u *url.URL) (address, error) {
	path := strings.TrimRight(u.Path, "/")
	cut := max(0, strings.LastIndex(path, "/"))
	a := address{node: strings.TrimPrefix(path[cut:], "/"), instance: u.Query().Get("instance")}
	// Ironic has other things at the reserved names.
	if !segmentPattern.MatchString(a.node) || slices.Contains([]string{"v1", "nodes", "detail", "validate"}, a.node) {
		return a, invalid("an Ironic address ends in the node's name or UUID: ironic+https://HOST:6385/NODE")
	}
	if id, err := uuid.Parse(a.node); err == nil {
		a.node = id.String()
	}
	base := *u
	base.Path = path[:cut]
	if prefix, ok := strings.CutSuffix(base.Path, "/v1/nodes"); ok {
		base.Path = prefix
	}
	var err error
	a.site, err = parseSite(&base)
	return a, err
}

func parseSite(u *url.URL) (s site, err error) {
	if s.origin, s.prefix, err = split("Ironic", u, "/v1"); err != nil {
		return s, err
	}
	q, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return s, invalid("the options of the Ironic address are not of the form ?KEY=VALUE&KEY=VALUE")
	}
	for _, key := range slices.Sorted(maps.Keys(q)) {
		switch {
		case !slices.Contains(options, key):
			return s, invalid("an Ironic address has no option %.40q; it has %s", key, strings.Join(options, ", "))
		case len(q[key]) > 1 || q.Get(key) == "":
			return s, invalid("the option %s needs exactly one value", key)
		case key != "instance" && !q.Has("keystone"):
			return s, invalid("the option %s needs keystone=URL", key)
		}
	}
	if q.Has("keystone") {
		s.keystone, err = parseKeystone(q)
	}
	return s, err
}

func parseKeystone(q url.Values) (keystone, error) {
	k := keystone{
		fingerprint: q.Get("keystone-fingerprint"), project: q.Get("project"), projectID: q.Get("project-id"),
		userDomain: cmp.Or(q.Get("user-domain"), "Default"), projectDomain: cmp.Or(q.Get("project-domain"), "Default"),
	}
	scopes := slices.DeleteFunc([]string{k.project, k.projectID, q.Get("system")}, func(s string) bool { return s == "" })
	if len(scopes) != 1 || cmp.Or(q.Get("system"), "all") != "all" {
		return k, invalid("Keystone needs one of the options project=NAME, project-id=ID and system=all")
	}
	u, err := url.Parse(q.Get("keystone"))
	if err != nil || u.RawQuery != "" {
		return k, invalid("the option keystone is not a URL of the form https://HOST:5000/v3")
	}
	k.origin, k.prefix, err = split("Keystone", u, "/v3")
	return k, err
}

// split gives one spelling to a service's URL, which may end in its version.
func split(service string, u *url.URL, version string) (origin, prefix string, err error) {
	scheme := strings.TrimPrefix(u.Scheme, "ironic+")
	standard, known := map[string]string{"http": "80", "https": "443"}[scheme]
	port, err := strconv.ParseUint(cmp.Or(u.Port(), standard), 10, 16)
	switch {
	case !known || u.Hostname() == "" || u.Fragment != "":
		return "", "", invalid("%s's URL must be of the form http(s)://HOST[:PORT][/PATH]", service)
	case u.User != nil:
		return "", "", invalid("%s's URL holds a login; give the username and password separately", service)
	case err != nil || port == 0:
		return "", "", invalid("%s's port must be from 1 to 65535", service)
	}
	prefix = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), version)
	for _, segment := range strings.Split(prefix, "/")[1:] {
		if !segmentPattern.MatchString(segment) {
			return "", "", invalid("the path of %s's URL may hold only letters, digits and . _ ~ -", service)
		}
	}
	host := net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.FormatUint(port, 10))
	return (&url.URL{Scheme: scheme, Host: host}).String(), prefix, nil
}

// endpoint names Keystone too: hostd asks for the password again when an
// endpoint changes, so that no edit can send a stored one somewhere else.
func (s site) endpoint() string {
	_, host, _ := strings.Cut(s.origin, "://")
	if s.keystone.origin == "" {
		return host + s.prefix
	}
	return host + s.prefix + " via " + s.keystone.origin + s.keystone.prefix
}
