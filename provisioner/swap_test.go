package provisioner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestAStagedVolumeTakesNoDriveThatWasSwappedIn(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		b := w.add(api.ProfileSpec{RAID: oneMirror})
		w.holdStaged(b)
		b.change(func() { b.controller.Drives[0].Serial = "a stranger's" })
		w.pass(time.Hour)
		want(w.site, "the staged changes, the starts and the volumes", []int{b.staged(), startsOf(b), len(b.controller.Volumes)}, []int{0, 0, 0})
		w.says(w.host(web).Error.Message, "serial-d0", "taken out")
	})
}

func TestNoClaimGetsAHostWhoseBMCHasShownAnotherMachine(t *testing.T) {
	for name, look := range map[string]func(*workshop){
		"conform": func(w *workshop) { w.fails(w.conform(anyConform), api.CodeWrongMachine) },
		"inspect": func(w *workshop) { w.do(api.VerbInspect) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorkshop(t, func(w *workshop) {
				b := w.fleet(api.ProfileSpec{}, 1)[0]
				w.keepConforming()
				w.pass(time.Hour)
				want(w.site, "the free hosts", w.pool().Free, 1)

				b.change(func() { b.hardware.System.Serial = "another" })
				look(w)
				w.pass(time.Hour)
				w.succeeds(must(w.SetPower(w.t.Context(), admin, web, api.SetPower{Action: api.TurnOff}))(w.site)) // which clears the host's error
				w.says(w.addClaim(red.Ref("db"), api.ClaimSpec{}).Status.Waiting, "1 not wiped")
			})
		})
	}
}

func TestAMistypedAddressCostsNoWipe(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		w.fleet(api.ProfileSpec{}, 2)
		right, other := must(w.Hosts().Get(web))(w.site).Spec.BMC.Address, must(w.Hosts().Get(webN(1)))(w.site).Spec.BMC.Address
		w.succeeds(w.deleteHost(webN(1), usual))
		const edit = `{"spec":{"bmc":{"address":%q}},"login":{"username":"admin","password":"right"}}`
		w.setHost(web, fmt.Sprintf(edit, other))
		w.fails(w.do(api.VerbVerifyLogin), api.CodeWrongMachine)
		w.setHost(web, fmt.Sprintf(edit, right))
		want(w.site, "the disks", w.host(web).Disks, api.DisksErased)
	})
}
