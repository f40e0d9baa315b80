package cli

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/hostd-project/hostd/api"
)

func TestYAMLReadsBackAsTheJSON(t *testing.T) {
	tricky := rapid.SampledFrom([]string{
		"", "on", "No", "null", "~", "0123", "1e3", "<<", "a: b", "a #b", "a\nb\n", "é", " a", "a ", "2024-01-02", ".inf", "a\u0085b", hostile,
	})
	text := rapid.OneOf(tricky, rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(text, text).Draw(t, "labels")
		asYAML, err := encodeYAML(want)
		if err != nil {
			t.Fatal(err)
		}
		asJSON, err := encodeJSON(want, " ")
		if err != nil {
			t.Fatal(err)
		}
		var fromYAML, fromJSON map[string]any
		if err := yaml.Load(asYAML, &fromYAML); err != nil {
			t.Fatalf("%v in\n%s", err, asYAML)
		}
		if err := json.Unmarshal(asJSON, &fromJSON); err != nil || len(fromJSON) != len(want) {
			t.Fatalf("%v in\n%s", err, asJSON)
		}
		for key, value := range want {
			if fromJSON[key] != value {
				t.Fatalf("%q became %q", value, fromJSON[key])
			}
		}
		if !reflect.DeepEqual(fromYAML, fromJSON) {
			t.Fatalf("YAML\n%s\nJSON\n%s", asYAML, asJSON)
		}
	})
}

func TestYAMLSuitsOlderReaders(t *testing.T) {
	got, err := encodeYAML(api.Host{
		Meta:   api.Meta{Version: 1<<63 + 1},
		Spec:   api.HostSpec{MAC: "52:54:00:12:34:56", Protected: true},
		Status: api.HostStatus{State: api.StateAvailable, Power: api.PowerOff},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`power: "off"`, `mac: "52:54:00:12:34:56"`, "state: available", "protected: true", "version: 9223372036854775809"} {
		if !strings.Contains(string(got), want+"\n") {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
}

func TestPrintable(t *testing.T) {
	if got, want := printable("é\x1b[2J\u009b\x9b\r\n\t\u202e日"), `é\x1b[2J\u009b`+"\ufffd"+`\r\n \u202e日`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
