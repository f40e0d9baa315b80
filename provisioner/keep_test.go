package provisioner_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

func TestKeepListIsChecked(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h")
		s.enrol(h)
		keep := func(list string) func(*site, api.Code, ...string) {
			return refused(s.Hosts().Patch(s.t.Context(), admin, h, json.RawMessage(`{"spec":{"keepDisks":[`+list+`]}}`)))
		}
		keep(`{}`)(s, api.CodeInvalid, "keepDisks[0] has no hint")
		keep(`{"serial":"a"},{"devicePath":"sda"}`)(s, api.CodeInvalid, "keepDisks[1].devicePath")
		keep(strings.Repeat(`{"serial":"a"},`, api.MaxKeepDisks)+`{"serial":"a"}`)(s, api.CodeInvalid, "more than 64")
		keep(`{"serial":"a"}`)(s, api.CodeUnsupported, "cannot honour")
		refused(s.Clean(s.t.Context(), provisioner.Call{Confined: true}, h, api.Clean{WipeShared: true}))(s, api.CodeForbidden, "administrator")
	})
}

func TestHostWithAKeepListIsNotHandedOver(t *testing.T) {
	onSite(t, func(s *site) {
		s.enrol(lab.Ref("h"), adopted, func(_ *machine, h *api.NewHost) {
			h.Spec.BMC.Address += "?agent"
			h.Spec.KeepDisks = []api.DiskHints{{Serial: "a"}}
		})
		refused(s.tryClaim(admin, lab.Ref("web"), api.ClaimSpec{Adopt: true, Host: "h"}))(s, api.CodeWrongState, "keep list")
	})
}
