package ironic

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// step is one of the things that a clean or a service is to do.
type step struct {
	Interface string `json:"interface"`
	Step      string `json:"step"`
	Args      object `json:"args"`
	Priority  int    `json:"priority"`
}

func (s step) String() string { return s.Interface + "." + s.Step }

var eraseSteps = map[string]api.CleaningMode{"deploy.erase_devices_metadata": api.CleanMetadata, "deploy.erase_devices": api.CleanFull}

func checkSteps(steps []step) error {
	const most = 64
	if len(steps) > most || slices.ContainsFunc(steps, func(s step) bool { return s.Interface == "" || s.Step == "" }) {
		return badRequest("there can be up to %d steps, and each needs an interface and a step", most)
	}
	return nil
}

// clean runs all of its steps or none.
func clean(_ *request, d *draft, t transition) error {
	mode := api.CleanMetadata
	for _, s := range t.CleanSteps {
		switch eraseSteps[s.String()] {
		case "":
			return cannot("hostd has no clean step %.80q, so it ran none", s)
		case api.CleanFull:
			mode = api.CleanFull
		}
	}
	d.record.Progress.Provided = false
	d.ask(nodeapi.Request{Verb: api.VerbClean, Clean: api.Clean{Mode: mode}})
	return nil
}

func service(_ *request, _ *draft, t transition) error {
	return cannot("hostd has no service step %.80q, so it ran none", t.ServiceSteps[0])
}

func (r *request) setTargetRAID() error {
	var target object
	if err := readBody(r, maxBody, &target); err != nil {
		return err
	}
	return r.changeNode("target_raid_config", func(d *draft) error {
		d.TargetRAID = target
		return nil
	})
}
