package origin

import (
	"net/url"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestTenantsReachOnlyTheListedRepositories(t *testing.T) {
	policy := Policy{TenantURLs: []*url.URL{{Scheme: "oci", Host: "registry.invalid", Path: "/team/os"}}}
	for text, allowed := range map[string]bool{
		"oci://registry.invalid/team/os:v1":       true,
		"oci://registry.invalid/team/os/small":    true,
		"oci://registry.invalid/team/os-other:v1": false,
		"oci://registry.invalid/team/os/../other": false,
		"oci://registry.invalid:444/team/os":      false,
		"oci+http://registry.invalid/team/os":     false,
		"https://registry.invalid/team/os":        false,
	} {
		if err := policy.Check(record.Origin{URL: text, Confined: true}, false); (err == nil) != allowed || (err != nil && !api.HasCode(err, api.CodeForbidden)) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
