package statemachine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

// After each command of each scenario, every request is previewed and then really made.
func TestPreviewIsWhatHappens(t *testing.T) {
	requests := strings.Split("provision,rebuild,deprovision,release full,clean metadata,clean full,inspect,retry,abort,register,adopt,"+
		"rescue id=x,unrescue,boot-once setup,boot-once cd reboot,"+
		"power on,power off,power reboot,delete,delete wipe,delete keep-running,delete force", ",")
	files, _ := filepath.Glob("testdata/*.txt")
	effects := map[api.Effect]bool{}
	for _, file := range files {
		script, _ := os.ReadFile(file)
		w := &world{t: t}
		for n, line := range strings.Split(string(script), "\n") {
			words := strings.Fields(line)
			if len(words) == 0 || line[0] == ' ' || line[0] == '#' {
				continue
			}
			w.do(words[0], words[1:])
			inputs := []Input{nil}
			for _, request := range requests {
				inputs = append(inputs, w.request(strings.Fields(request)[0], strings.Fields(request)[1:]))
			}
			for _, in := range inputs {
				got, refusal := Preview(w.Host, w.env, in, w.now)
				want, err := w.observe(in)
				if got != want || (refusal == nil) != (err == nil) {
					t.Fatalf("%s:%d, then %+v: previewed %+v, %v; but saw %+v, %v", file, n+1, in, got, refusal, want, err)
				}
				effects[got] = true
			}
		}
	}
	if len(effects) < 7 {
		t.Errorf("the scenarios reach only %v", effects)
	}
}

// observe plays an input out on a copy of the world. It tells the effect from what
// the lifecycle records of a machine that had clean disks and was on, not from the names of steps.
func (w world) observe(in Input) (seen api.Effect, err error) {
	if err = w.feed(in); err != nil {
		return seen, err
	}
	w.do("set", []string{"slot=free", "maintenance="})
	for !w.Remove && w.Host.Busy() && (!w.Host.Task.Halted || w.Host.Deleting()) {
		if w.Step == "" {
			w.wait(w.WakeAt.Sub(w.now), nil)
			continue
		}
		step, probe, disks := w.Step, w, api.DisksUnknown
		if w.Host.Task.Verb == api.VerbWarm { // which would end at an unknown disk
			disks = w.Host.Disks
		}
		probe.Host.Disks, probe.Host.Seen, probe.Host.Power, probe.env.Claim = disks, nil, api.PowerOn, ""
		_ = probe.feed(nil) // issuing a step again records a write or a live boot
		written := probe.Host.Disks == api.DisksDirty
		live := probe.Host.Live || probe.Host.Rescue.ID != ""
		seen.Write, seen.LiveISO = seen.Write || (written && !live), seen.LiveISO || (written && live)
		_ = probe.feed(Result{Run: w.Host.Run})
		if mode := map[api.DiskState]api.CleaningMode{api.DisksCleared: api.CleanMetadata, api.DisksErased: api.CleanFull}[probe.Host.Disks]; mode != "" && probe.Host.Disks != disks {
			seen.Wipe = mode
		}
		byBackend := w.env.Driver.Deploy && (seen.RisksData() || step == StepUndeploy || step == StepInspect)
		seen.PowerOff = seen.PowerOff || probe.Host.Power == api.PowerOff || byBackend
		_ = w.feed(Result{Run: w.Host.Run})
	}
	return seen, nil
}
