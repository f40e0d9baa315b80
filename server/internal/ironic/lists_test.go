package ironic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// pages follows a list's links to its end. It returns one field of each entry, with a bar after each page that has a link.
func (r *rig) pages(path, key, field string) string {
	r.t.Helper()
	var seen []string
	for {
		page := r.must(http.StatusOK, "GET", path, "")
		var entries []object
		expect.NoError(r.t, json.Unmarshal(page[key], &entries))
		for _, e := range entries {
			seen = append(seen, e.text(field))
		}
		if page["next"] == nil {
			return strings.Join(seen, " ")
		}
		expect.Equal(r.t, "the links", string(page[key+"_links"]), string(encode([]link{{page.text("next"), "next"}})))
		_, path, _ = strings.Cut(page.text("next"), "localhost")
		seen = append(seen, "|")
	}
}

func TestPagesKeepTheirFiltersAndOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		for i, name := range strings.Fields("c e a d b") {
			r.add(name, fmt.Sprintf(`"resource_class": "class %d"`, i%2))
			r.pass(time.Second)
		}
		for query, want := range map[string]string{
			"":                                      "c e a d b",
			"?limit=2":                              "c e | a d | b",
			"?limit=5":                              "c e a d b |",
			"/detail?limit=3&sort_dir=desc":         "b d a | e c",
			"?limit=2&sort_key=name&fields=name":    "a b | c d | e",
			"?limit=2&sort_key=resource_class":      "c a | b e | d",
			"?limit=2&resource_class=class%200":     "c a | b",
			"?limit=1&resource_class=none":          "",
			"?provision_state=enroll&sharded=false": "c e a d b",
		} {
			expect.Equal(t, query, r.pages("/nodes"+query, "nodes", "name"), want)
		}
	})
}

func TestAMarkerNeedNotPassTheFilters(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, name := range strings.Fields("a b c") {
			r.add(name)
			r.pass(time.Second)
		}
		r.must(http.StatusAccepted, "PUT", "/nodes/b/maintenance", "")
		expect.Equal(t, "the rest", r.pages("/nodes?maintenance=false&marker="+r.node("b").text("uuid"), "nodes", "name"), "c")
	})
}

// A field that a node does not show would be empty for every one, and its filter or order wrong with no error.
func TestFiltersAndSortKeysNameFieldsThatExist(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("a")
		node := r.node("a")
		port := r.must(http.StatusCreated, "POST", "/ports", portJSON(node, "52:54:00:00:00:01"))
		for _, c := range []struct {
			collection
			shown object
		}{{nodeCollection, node}, {portCollection, port}} {
			fields := slices.Concat(c.sortKeys, c.short)
			for _, filter := range c.filters {
				for _, value := range []string{"true", "enroll", "power failure", node.text("uuid"), port.text("address")} {
					test, _ := filter(value)
					fields = append(fields, test.fields...)
				}
			}
			for _, field := range fields {
				expect.Equal(t, c.name+" have "+field, c.shown[field] != nil, true)
			}
		}
	})
}
