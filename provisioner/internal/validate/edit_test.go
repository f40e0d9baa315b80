package validate

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

func TestOnlyWorkThatSomeoneAskedForKeepsAHostFromBeingProtected(t *testing.T) {
	for verb, allowed := range map[api.Verb]bool{api.VerbWarm: true, api.VerbPower: false} {
		old := &record.Host{Life: statemachine.Host{State: api.StateAvailable, Registered: true, Task: statemachine.Task{Verb: verb}}}
		h := record.Edit(old)
		h.Spec.Protected = true
		if err := HostEdit(old, h, nil); (err == nil) != allowed {
			t.Errorf("during a %s: got %v", verb, err)
		}
	}
}
