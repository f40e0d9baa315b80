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
	verdicts := map[string]verdict{}
	var deployErr error
	err := r.changeNode("validate", func(d *draft) error {
		for field, name := range objectOf(d.inUse()) {
			kind := strings.TrimSuffix(field, "_interface")
			if verdicts[kind] = r.verdictOn(nil); strings.HasPrefix(string(name), `"no-`) || kind == "console" || kind == "rescue" {
				verdicts[kind] = verdict{Reason: "the node has no " + kind + " interface in hostd"}
			}
		}
		delete(verdicts, "vendor")
		if d.record.Progress.NewBMC {
			_, err := d.bmc(d.record.UUID)
			verdicts["power"], verdicts["management"] = r.verdictOn(err), r.verdictOn(err)
		}
		d.dryRun, deployErr = true, deploy(r, d, transition{})
		return deployErr
	})
	switch code := api.AsError(err); {
	case err != nil && len(verdicts) == 0:
		return nil, err
	case deployErr == nil && err != nil && (code.Code == api.CodeWrongState || code.Code == api.CodeProtected): // the state is not what is being asked about
	default:
		verdicts["deploy"] = r.verdictOn(err)
	}
	return verdicts, nil
}
