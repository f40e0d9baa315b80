package cli

import (
	"encoding/csv"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/hostd-project/hostd/api"
)

func TestHostileTextIsHarmlessInEveryFormat(t *testing.T) {
	const text = `=cmd|'/c calc'!A1;@SUM(1)` + hostile
	bad := api.Errorf(api.CodeBMCRefused, "%s", text)
	host := stubHost("a")
	host.Labels, host.Status.Error = map[string]string{"k": text}, &api.Failure{Error: *bad}
	host.Status.Hardware = &api.Hardware{System: api.System{Model: text, Serial: " +1"}}
	newStub(t, func(r *http.Request) any {
		return map[string]any{
			"hosts": listOf([]api.Host{host}), "a": host,
			"events":      listOf([]api.Event{{Message: text, Error: bad}}),
			"logs":        listOf([]api.LogLine{{Text: text}, {Text: "\t-1"}}),
			"explanation": api.Explanation{Summary: text, Details: []string{text}, Error: bad, Try: []api.Suggestion{{Text: text, Command: text}}},
		}[path.Base(r.URL.Path)]
	})
	formula := regexp.MustCompile(`(^|;)[ "]*[-=+@]`)
	for _, line := range []string{"host list", "host find x", "host get a", "host events a b", "host logs a", "host logs -l k", "host explain a"} {
		for _, f := range []format{formatWide, formatCSV, formatJSON, formatYAML} {
			if line == "host explain a" && f == formatCSV {
				continue
			}
			out := hostctl(t, app{}, line+" -o "+string(f)).stdout
			if !strings.Contains(out, "calc") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%s -o %s shows %q", line, f, out)
			}
			if f != formatCSV {
				continue
			}
			rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
			for _, row := range rows {
				for _, cell := range row {
					if formula.MatchString(cell) {
						t.Errorf("%s has the formula %q", line, cell)
					}
				}
			}
		}
	}
}

func TestColourOnlyMarksStates(t *testing.T) {
	a, b := stubHost("a"), stubHost("b")
	a.Status.State, b.Status.State = api.StateAvailable, api.StateQuarantined
	newStub(t, func(*http.Request) any { return listOf([]api.Host{a, b}) })
	plain, coloured := hostctl(t, app{}, "host list").stdout, hostctl(t, app{canColour: true}, "host list").stdout
	if !strings.Contains(coloured, "\x1b[31mquarantined") || regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, "") != plain {
		t.Errorf("got %q beside %q", coloured, plain)
	}
	if out := hostctl(t, app{canColour: true}, "host list -o csv").stdout; strings.Contains(out, "\x1b") {
		t.Errorf("CSV has colour: %q", out)
	}
}

func TestAConformIsNamedWithItsStep(t *testing.T) {
	for task, want := range map[api.Verb]string{api.VerbConform: "conform: read-back", api.VerbProvision: "read-back"} {
		cells := new(app).hostCells(api.Host{Status: api.HostStatus{Task: task, Step: "read-back"}})
		if got := cells[len(cells)-1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
