package statemachine

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/hostd-project/hostd/api"
)

// declared returns the values of a type's constants, read from the source in dir.
func declared[T ~string](t *testing.T, dir, typeName string) (values []T) {
	files, _ := filepath.Glob(dir + "/*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`\w +`+typeName+` += "(.+?)"`).FindAllSubmatch(source, -1) {
			values = append(values, T(match[1]))
		}
	}
	return values
}

// checkRows wants each name to be in either the table or the exceptions, and nothing else to be there.
func checkRows[T ~string, Row any](t *testing.T, table map[T]Row, names []T, exceptions ...T) {
	t.Helper()
	got := slices.Sorted(slices.Values(slices.AppendSeq(exceptions, maps.Keys(table))))
	if want := slices.Compact(slices.Sorted(slices.Values(names))); !slices.Equal(got, want) {
		t.Errorf("the rows and exceptions are %v, want %v", got, want)
	}
}

func TestTablesAreWhole(t *testing.T) {
	checkRows(t, states, api.States())
	checkRows(t, states, declared[api.State](t, "../api", "State"))
	checkRows(t, policies, declared[api.Class](t, "../api", "Class"))
	checkRows(t, steps, declared[Step](t, ".", "Step"), revokeBoot)
	// The exceptions are verbs that a host's lifecycle is never asked for.
	checkRows(t, verbs, declared[api.Verb](t, "../api", "Verb"),
		api.VerbClaim, api.VerbMove, api.VerbCreate, api.VerbEdit, api.VerbBackup, api.VerbRestore, api.VerbPause, api.VerbResume, api.VerbLocate)

	planned := slices.Concat(roundPlan, conformEndPlan, []Step{StepSettle}, rebuildPlan, livePlan, burnInPlan)
	for state, row := range states {
		planned = append(planned, row.plan...)
		if row.end == nil || (row.turnsOff != nil) != slices.Contains(row.plan, StepPowerOff) {
			t.Errorf("state %s needs an end, and turnsOff exactly if its plan has a power-off", state)
		}
	}
	checkRows(t, steps, planned)
	for step, row := range steps {
		if row.doing == "" || row.place == 0 || row.limit == 0 || row.applies == nil || (row.cleanup != "") != slices.Contains(deletePlan, step) {
			t.Errorf("step %s needs doing, place, limit and applies, and cleanup exactly if a delete runs it", step)
		}
		var effect api.Effect
		addEffect(&effect, step, api.StateProvisioning, api.Capabilities{})
		if row.changesDisks != (effect.Write || effect.Wipe != "") {
			t.Errorf("step %s: its row and Preview disagree on whether it changes disks", step)
		}
	}
}
