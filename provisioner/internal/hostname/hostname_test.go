package hostname

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func meta(name string, labels map[string]string) api.Meta {
	return api.Meta{Ref: api.Ref{Name: name}, Labels: labels}
}

func TestExpand(t *testing.T) {
	h := &record.Host{Meta: meta("sled_7", map[string]string{"rack": "R1", "site.io/zone": "ams.example", "empty": ""})}
	h.Identity.Serial = "..CN7475 1/B."
	for template, want := range map[string]string{
		"":                            "",
		"Plain.example":               "Plain.example",
		"{name}-{host}":               "sled-7-sled-7",
		"{label.rack}-{serial}":       "r1-cn7475-1-b",
		"{name}.{label.site.io/zone}": "sled-7.ams.example",
	} {
		if got, err := Expand(template, h, nil); got != want || err != nil {
			t.Errorf("%q gave %q and %v, want %q", template, got, err, want)
		}
	}
	for template, want := range map[string]string{
		"{rack}":                            "the placeholders are",
		"{label.row}":                       `host "sled_7" has no value`,
		"a{label.empty}":                    "has no value",
		"{number}":                          "only the claims of a batch",
		"{name":                             "use letters",
		strings.Repeat("{serial}", 7):       "up to 63",
		strings.Repeat("{name}", 1_000_000): "longer than",
	} {
		if _, err := Expand(template, h, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", template, err, want)
		}
	}
}

func TestEachClaimOfABatchHasItsOwnName(t *testing.T) {
	c := &record.Claim{Meta: meta("web-12", map[string]string{"team": "ops"}), Batch: "web"}
	h := &record.Host{Meta: meta("m1", map[string]string{"team": "the-owner-s"})}
	for template, want := range map[string]string{
		"www.example":         "www-12.example",
		"{label.team}":        "ops-12",
		"n{number}.example":   "n12.example",
		"{name}":              "web-12",
		"{label.team}-{host}": "ops-m1",
		"{serial}":            "web-12", // which this host has none of
	} {
		name, later, err := ForClaim(template, c)
		d, unfit := OnHost(&record.Deployment{Hostname: name, HostnameTemplate: later}, h, c)
		if d.Hostname != want || err != nil || (unfit != nil) != (template == "{serial}") {
			t.Errorf("%q gave %q, %v and %v, want %q", template, d.Hostname, err, unfit, want)
		}
	}
	if _, _, err := ForClaim("{host}_", c); err == nil {
		t.Error("a template that no host can make a name of must be refused before the claim has one")
	}
}
