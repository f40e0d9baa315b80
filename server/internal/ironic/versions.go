package ironic

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
)

// Replies have one shape at every version. Below the oldest, a new node would be available with no check.
// Above the newest, Metal3 would expect to read virtual media and to abort a deploy.
const (
	oldestVersion = 11
	newestVersion = 89
)

const versionHeader = "X-OpenStack-Ironic-API-Version"

func spellVersion(minor int) string { return "1." + strconv.Itoa(minor) }

// negotiate checks the version that a request names, and says in the reply which are served.
func negotiate(reply, request http.Header) error {
	reply.Set("X-OpenStack-Ironic-API-Minimum-Version", spellVersion(oldestVersion))
	reply.Set("X-OpenStack-Ironic-API-Maximum-Version", spellVersion(newestVersion))
	var standard string
	for entry := range strings.SplitSeq(request.Get("OpenStack-API-Version"), ",") {
		if version, ok := strings.CutPrefix(strings.TrimSpace(entry), "baremetal "); ok {
			standard = version
		}
	}
	asked := strings.TrimSpace(cmp.Or(standard, request.Get(versionHeader), spellVersion(oldestVersion)))
	if strings.EqualFold(asked, "latest") {
		asked = spellVersion(newestVersion)
	}
	if minor, _ := strconv.Atoi(strings.TrimPrefix(asked, "1.")); asked != spellVersion(minor) || minor < oldestVersion || minor > newestVersion {
		return faultf(http.StatusNotAcceptable, "version %.20q is not served; the range is %s to %s", asked, spellVersion(oldestVersion), spellVersion(newestVersion))
	}
	reply.Set(versionHeader, asked)
	return nil
}

type version struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Oldest string `json:"min_version"`
	Newest string `json:"version"`
	Links  []link `json:"links"`
}

func (r *request) version() version {
	return version{"v1", "CURRENT", spellVersion(oldestVersion), spellVersion(newestVersion), []link{{r.url("/v1/"), "self"}}}
}

func (r *request) root() (object, error) {
	return object{
		"name": encode("OpenStack Ironic API"), "description": encode("hostd, serving Ironic's API."),
		"default_version": encode(r.version()), "versions": encode([]version{r.version()}),
	}, nil
}

func (r *request) version1() (object, error) {
	document := object{
		"id": encode("v1"), "version": encode(r.version()), "links": encode(r.version().Links),
		"media_types": encode(map[string]string{"base": "application/json", "type": "application/vnd.openstack.ironic.v1+json"}),
	}
	for _, collection := range []string{"nodes", "ports", "drivers", "conductors", "allocations", "portgroups", "chassis", "deploy_templates"} {
		document[collection] = encode(r.links("/" + collection + "/"))
	}
	return document, nil
}
