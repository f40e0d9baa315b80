package ironic

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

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

// otherWays says what to do in place of a step that hostd does not have.
var otherWays = map[string]string{
	"bios.factory_reset":         "name the values that you want in bios.apply_configuration",
	"management.update_firmware": "use firmware.update, which names the component whose version is to be read back",
}

func noSuchStep(kind verb, s step) error {
	have := slices.Collect(maps.Keys(hardwareSteps))
	if kind == verbClean {
		have = slices.AppendSeq(have, maps.Keys(eraseSteps))
	} else {
		have = slices.DeleteFunc(have, func(name string) bool { return strings.HasPrefix(name, "raid.") })
	}
	slices.Sort(have)
	return cannot("hostd has no %s step %.80q, so it ran none; %s", kind, s, cmp.Or(otherWays[s.String()], "it has "+strings.Join(have, ", ")))
}

// clean asks for either a wipe or a conform, so that it runs all of its steps or none.
func clean(r *request, d *draft, t transition) error {
	d.record.Progress.Provided = false
	mode, others := api.CleanMetadata, []step(nil)
	for _, s := range t.CleanSteps {
		switch eraseSteps[s.String()] {
		case "":
			others = append(others, s)
		case api.CleanFull:
			mode = api.CleanFull
		}
	}
	if others == nil {
		d.ask(nodeapi.Request{Verb: api.VerbClean, Clean: api.Clean{Mode: mode}})
		return nil
	}
	// A step that hostd lacks is the likelier mistake, so it is named first.
	if err := r.askConform(d, verbClean, others); err != nil || len(others) == len(t.CleanSteps) {
		return err
	}
	return cannot("hostd cannot erase disks and change hardware in one clean, so it ran no step; ask for the erase in a clean of its own")
}

func service(r *request, d *draft, t transition) error {
	return r.askConform(d, verbService, t.ServiceSteps)
}

// askConform turns steps into one conform.
func (r *request) askConform(d *draft, kind verb, steps []step) error {
	w := wishes{node: d, components: sync.OnceValue(func() []api.Component {
		listing, _ := r.nodes.Listing(r.Context(), d.node, api.AreaFirmware) // the conform refuses a name that the machine does not have
		return listing.Firmware
	})}
	is := d.inUse()
	for _, s := range steps {
		var err error
		switch add, inUse := hardwareSteps[s.String()], map[string]string{"bios": is.BIOS, "raid": is.RAID, "firmware": is.Firmware}[s.Interface]; {
		case add == nil, s.Interface == "raid" && kind == verbService:
			return noSuchStep(kind, s)
		case !r.isAdmin(): // who alone can make a profile
			return api.Errorf(api.CodeForbidden, "only an administrator can ask for the step %s", s)
		case inUse == "no-"+s.Interface:
			err = invalid("the node's %s_interface is %s; set another", s.Interface, inUse)
		case s.Interface == "raid" && inUse == "agent": // the step is then about software RAID, and must not touch a controller's volumes
			err = errSoftwareRAID
		default:
			err = add(&w, s.Args)
		}
		if err != nil {
			return cannot("hostd ran no step, because of %s: %v", s, err)
		}
	}
	d.ask(nodeapi.Request{Verb: api.VerbConform, Steps: w.Steps})
	return nil
}
