package ironic

import (
	"strings"

	"github.com/hostd-project/hostd/api"
)

// verdict is whether one of a node's interfaces could be used.
type verdict struct {
	Result bool   `json:"result"`
	Reason string `json:"reason,omitempty"`
}

func (r *request) verdictOn(err error) verdict {
	if err != nil {
		return verdict{false, r.who.RedactError(err).Error()}
	}
	return verdict{Result: true}
}

// validate says all that can be known before a deploy, since Metal3 answers one that fails with a wipe and another try.
func (r *request) validate() (map[string]verdict, error) {
	var verdicts map[string]verdict
	err := r.changeNode("validate", func(d *draft) error {
		verdicts, d.dryRun = r.interfaceVerdicts(d), true
		return deploy(r, d, transition{})
	})
	if verdicts == nil {
		return nil, err
	}
	if api.HasCode(err, api.CodeWrongState) || api.HasCode(err, api.CodeProtected) { // the state is not what is being asked about
		err = nil
	}
	verdicts["deploy"] = r.verdictOn(err)
	return verdicts, nil
}

// interfaceVerdicts passes each interface that a node has, except those that need BMC details which it lacks.
func (r *request) interfaceVerdicts(d *draft) map[string]verdict {
	var badBMC error
	if d.record.Progress.NewBMC {
		_, badBMC = d.bmc(d.record.UUID)
	}
	verdicts, inUse := map[string]verdict{}, objectOf(d.inUse())
	for field := range inUse {
		switch kind := strings.TrimSuffix(field, "_interface"); {
		case kind == "vendor":
		case kind == "console", kind == "rescue", strings.HasPrefix(inUse.text(field), "no-"):
			verdicts[kind] = verdict{Reason: "the node has no " + kind + " interface in hostd"}
		case kind == "power", kind == "management":
			verdicts[kind] = r.verdictOn(badBMC)
		default:
			verdicts[kind] = r.verdictOn(nil)
		}
	}
	return verdicts
}
