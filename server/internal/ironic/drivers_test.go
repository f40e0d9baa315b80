package ironic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/ipmi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestOnlyTheDaemonsDriversAreOffered(t *testing.T) {
	withRig(t, func(r *rig) {
		expect.Equal(t, "the drivers", r.pages("/drivers", "drivers", "name"), "fake-hardware idrac ipmi redfish")
		registry, err := drivers.NewRegistry(modelDriver{ipmi.New(), r})
		expect.NoError(t, err)
		r.cfg.Drivers = registry
		r.restart()
		expect.Equal(t, "the drivers", r.pages("/drivers", "drivers", "name"), "ipmi")
		expect.Equal(t, "the conductor's", r.pages("/conductors?detail=true", "conductors", "drivers"), `["ipmi"]`)
		expect.Equal(t, "the pages of conductors", r.pages("/conductors?limit=1", "conductors", "hostname"), "hostd |")
		r.must(http.StatusNotFound, "GET", "/drivers/fake-hardware", "")
		r.check(r.send("POST", "/nodes", `{"driver": "fake-hardware"}`), http.StatusBadRequest, "it has ipmi")
	})
}

func TestANodeTakesEachInterfaceThatItsDriverLists(t *testing.T) {
	withRig(t, func(r *rig) {
		for name := range hardwareTypes {
			driver := r.must(http.StatusOK, "GET", "/drivers/"+name, "")
			node := r.must(http.StatusCreated, "POST", "/nodes", fmt.Sprintf(`{"driver": %q}`, name))
			for field := range objectOf(interfaces{}) {
				expect.Equal(t, name+"'s "+field, node.text(field), driver.text("default_"+field))
				var enabled []string
				expect.NoError(t, json.Unmarshal(driver["enabled_"+field+"s"], &enabled))
				expect.Text(t, strings.Join(enabled, " "), node.text(field))
				for _, choice := range enabled {
					r.check(r.set(node.text("uuid"), "/"+field, string(encode(choice))), http.StatusOK, fmt.Sprintf("%q:%q", field, choice))
				}
			}
		}
	})
}
