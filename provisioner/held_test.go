package provisioner_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	hold    = `{"spec":{"held":true}}`
	endHold = `{"spec":{"held":false}}`
)

func onHold(_ *machine, h *api.NewHost) { h.Spec.Held = true }

func foundOn(m *machine, _ *api.NewHost) { m.power = api.PowerOn }

func (s *site) carryOut(ref api.Ref, verb api.Verb) {
	s.t.Helper()
	s.endsClean(must(s.Do(s.t.Context(), admin, ref, verb))(s))
}

// heldHost enrols a held host and registers it.
func (s *site) heldHost(ref api.Ref, options ...option) *machine {
	s.t.Helper()
	m := s.enrol(ref, append(options, onHold)...)
	s.carryOut(ref, api.VerbRegister)
	want(s, "the calls of a registration", m.asked(), []call{identify})
	return m
}

// makeNode gives a host a node's record.
func (s *site) makeNode(ref api.Ref, node api.Node, fields string) {
	s.t.Helper()
	nodes := s.Nodes(ref.Scope)
	n := nodes.Find(nodeapi.Key{Kind: nodeapi.ByName, Value: ref.Name})
	change := nodeapi.Change{Of: n, Spec: *n.Spec, Record: &nodeapi.Record{Node: node}, Fields: json.RawMessage(fields)}
	must(nodes.Change(s.t.Context(), admin, change))(s)
}

func TestAHeldHostIsNotCalledUntilItIsRegistered(t *testing.T) {
	onSite(t, func(s *site) {
		ref, m := lab.Ref("spare"), newMachine("spare")
		s.rack[m.id] = m
		request := m.enrolment(ref.Name)
		request.Spec.Held, request.Spec.RecordConsole = true, true
		must(s.Hosts().Create(s.t.Context(), admin, lab, request))(s)
		s.setHost(ref, `{"login":{"username":"admin","password":"right"},"spec":{"allowReboot":true}}`)
		s.restart()
		s.pass(48 * time.Hour)
		status := s.host(ref)
		want(s, "the host", []any{status.State, status.Power, m.asked(), m.connected()}, []any{api.StateDiscovered, api.PowerUnknown, []call(nil), false})

		s.carryOut(ref, api.VerbRegister)
		want(s, "the state, and the recording that was asked for", []any{s.host(ref).State, m.connected()}, []any{api.StateAvailable, true})
		want(s, "inspected", slices.Contains(m.asked(), inspect), false)
	})
}

func TestNoClaimGetsAHeldHost(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.stock(1)[0]
		s.setHost(lab.Ref("h1"), hold)
		s.says(s.addClaim(red.Ref("any"), api.ClaimSpec{}).Status.Waiting, "1 held")
		s.pass(time.Second)
		s.says(s.addClaim(red.Ref("named"), api.ClaimSpec{Host: "h1"}).Status.Waiting, "1 held")
		want(s, "free hosts and calls", []any{s.pool().Free, m.asked()}, []any{0, []call(nil)})

		s.setHost(lab.Ref("h1"), endHold)
		want(s, "the older claim's host", s.claim(red.Ref("any")).Host, "h1")

		// A hold takes nothing from a claim. The release wipes, and the host then stays out of the pool.
		s.setHost(lab.Ref("h1"), hold)
		want(s, "what the claim waits for", s.claim(red.Ref("any")).Waiting, "")
		want(s, "its explanation", fmt.Sprint(must(s.ExplainClaim(confined, red.Ref("any")))(s).Try), "[]")
		s.endsClean(s.release(red.Ref("any"), usual))
		want(s, "erased, and the next claim's host", []any{m.erased(), s.claim(red.Ref("named")).Host}, []any{true, ""})

		s.heldHost(lab.Ref("db"), foundOn)
		s.carryOut(lab.Ref("db"), api.VerbAdopt)
		handOver := api.ClaimSpec{Host: "db", Adopt: true}
		refused(s.tryClaim(admin, red.Ref("db"), handOver))(s, api.CodeWrongState, "is held", "--held=false")
		s.setHost(lab.Ref("db"), endHold)
		must(s.tryClaim(admin, red.Ref("db"), handOver))(s)
	})
}

func TestEndingAHoldLeavesARunningMachineAlone(t *testing.T) {
	onSite(t, func(s *site) {
		ctx := s.t.Context()
		s.addPool(metal, api.PoolSpec{Tenants: everyone})

		unregistered := s.enrol(lab.Ref("discovered"), onHold, foundOn)
		s.setHost(lab.Ref("discovered"), endHold)
		want(s, "the error and the calls", []any{s.host(lab.Ref("discovered")).Error.Code, unregistered.asked()}, []any{api.CodeFoundPoweredOn, []call{identify}})

		// Someone has started a wiped machine, and a claim waits for it.
		ref := lab.Ref("wiped")
		m := s.erasedHost(ref)
		s.setHost(ref, hold)
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		must(s.SetPower(ctx, admin, ref, api.SetPower{Action: api.TurnOn}))(s)
		m.asked()
		refused(s.Hosts().Patch(ctx, admin, ref, []byte(endHold)))(s, api.CodeWrongState, "may be in use", "--allow-reboot")
		want(s, "the calls", m.asked(), nil)
		s.setHost(ref, `{"spec":{"held":false,"allowReboot":true}}`)
		want(s, "the claim's host", s.claim(red.Ref("web")).Host, ref.Name)

		db := s.heldHost(lab.Ref("db"), foundOn)
		refused(s.Hosts().Patch(ctx, admin, lab.Ref("db"), []byte(endHold)))(s, api.CodeWrongState, "adopt it")
		db.fail(inspect, hang)
		must(s.Do(ctx, admin, lab.Ref("db"), api.VerbInspect))(s)
		refused(s.Hosts().Patch(ctx, admin, lab.Ref("db"), []byte(endHold)))(s, api.CodeWrongState, "may be in use")
		s.carryOut(lab.Ref("db"), api.VerbAbort)
		db.asked()
		s.carryOut(lab.Ref("db"), api.VerbAdopt)
		s.setHost(lab.Ref("db"), endHold)
		s.pass(48 * time.Hour)
		s.endsClean(s.deleteHost(lab.Ref("db"), usual))
		want(s, "the adopted machine", []any{db.on(), db.asked()}, []any{true, []call{leave}})
	})
}

func TestAdoptionHandsOnNoDirtyDisk(t *testing.T) {
	onSite(t, func(s *site) {
		ctx, ref, toRed := s.t.Context(), lab.Ref("used"), api.Move(red)
		s.provisionedHost(ref, func(_ *machine, h *api.NewHost) { h.Spec.Cleaning = api.CleanNone })
		s.carryOut(ref, api.VerbDeprovision)
		s.enrol(lab.Ref("restored"))
		s.restore(s.backup(), provisioner.RestoreConfig{})
		s.provisionedHost(lab.Ref("dirty"), func(_ *machine, h *api.NewHost) { h.Spec.Cleaning = api.CleanNone })
		s.carryOut(lab.Ref("dirty"), api.VerbDeprovision)
		for _, name := range []string{"used", "restored", "dirty"} {
			s.carryOut(lab.Ref(name), api.VerbAdopt)
			refused(s.Move(ctx, admin, lab.Ref(name), toRed))(s, api.CodeWrongState, "may hold data")
			refused(s.tryClaim(admin, red.Ref(name), api.ClaimSpec{Host: name, Adopt: true}))(s, api.CodeWrongState, "someone else's data")
		}

		m := s.heldHost(lab.Ref("new"), foundOn)
		s.carryOut(lab.Ref("new"), api.VerbAdopt)
		must(s.Move(ctx, admin, lab.Ref("new"), toRed))(s)
		want(s, "a machine that hostd never used", []any{s.host(red.Ref("new")).Adopted, m.asked()}, []any{true, []call(nil)})
	})
}

func TestABackendIsToldOfAnAdoption(t *testing.T) {
	onSite(t, func(s *site) {
		ref := lab.Ref("db")
		m := s.heldHost(ref, foundOn)
		s.carryOut(ref, api.VerbInspect)
		s.carryOut(ref, api.VerbAdopt)
		m.fail(deploy, api.CodeInUse)
		must(s.Rebuild(s.t.Context(), admin, ref, api.Provision{Image: "os"}))(s)
		m.mend()
		s.carryOut(ref, api.VerbDeprovision)
		s.provision(ref)
		want(s, "the calls for an adopted machine", locked(m, func() []call { return m.asAdopted }), []call{identify, deploy, undeploy, wipe, setPower})
	})
}

func TestARolloutLeavesOutAHeldHost(t *testing.T) {
	onSite(t, func(s *site) {
		var all []*machine
		for _, name := range []string{"a", "b", "c"} {
			all = append(all, s.provisionedHost(lab.Ref(name), labelled("role", "web")))
		}
		s.setHost(lab.Ref("b"), hold)
		all[0].fail(deploy, hang)
		spec := api.RolloutSpec{Selector: "role=web", Image: "os", Rewrite: true}
		must(s.Rollouts().Create(s.t.Context(), admin, lab, api.NewRollout{NewMeta: named("again"), Spec: spec}))(s)
		s.setHost(lab.Ref("c"), hold)
		all[0].mend()
		s.pass(time.Hour)
		want(s, "rebuilt", []bool{slices.Contains(all[0].asked(), deploy), all[1].asked() != nil, all[2].asked() != nil}, []bool{true, false, false})
		s.says(fmt.Sprint(must(s.Rollouts().Get(lab.Ref("again")))(s).Status.Notable), "it is held", "it was held")
	})
}

func TestAHeldHostHasNoInspectionToPickItsNIC(t *testing.T) {
	onSite(t, func(s *site) {
		request := newMachine("m").enrolment("web")
		s.check(json.Unmarshal([]byte(`{"held":true,"network":{"interfaces":[{"addresses":["192.0.2.5/24"]}]}}`), &request.Spec))
		refused(s.Hosts().Create(s.t.Context(), admin, lab, request))(s, api.CodeInvalid, "--mac")
	})
}

func TestWhatAHeldHostWaitsFor(t *testing.T) {
	onSite(t, func(s *site) {
		check := func(name, waiting string, cause api.Cause, offered []api.Verb, words ...string) {
			s.t.Helper()
			e := must(s.ExplainHost(admin, lab.Ref(name)))(s)
			var verbs []api.Verb
			for _, a := range must(s.HostActions(admin, lab.Ref(name), api.ActionOptions{}))(s) {
				if (a.Verb == api.VerbRegister || a.Verb == api.VerbAdopt) && a.Refusal == nil && a.Effect == (api.Effect{}) {
					verbs = append(verbs, a.Verb)
				}
			}
			want(s, name, []any{s.host(lab.Ref(name)).Waiting, e.Cause, verbs}, []any{waiting, cause, offered})
			s.says(fmt.Sprint(e.Summary, e.Details, e.Try), words...)
		}
		register, adopt := []api.Verb{api.VerbRegister}, []api.Verb{api.VerbAdopt}
		must(s.Hosts().Create(s.t.Context(), admin, lab, api.NewHost{NewMeta: named("bare"), Spec: api.HostSpec{Held: true}}))(s)
		check("bare", "a BMC address", api.CauseNoBMC, nil, "is held", "--bmc")
		s.enrol(lab.Ref("db"), onHold, foundOn)
		check("db", "a request to register, since it is held", api.CauseHeld, register, "host register db")
		s.carryOut(lab.Ref("db"), api.VerbRegister)
		check("db", "a request, since it is held", api.CauseHeld, adopt, "may be in use", "host adopt db", "--allow-reboot")
		s.carryOut(lab.Ref("db"), api.VerbAdopt)
		check("db", "", api.CauseAllWell, nil, "While it is held")
		s.heldHost(lab.Ref("off"))
		check("off", "a request, since it is held", api.CauseHeld, adopt, "set off --tenant ops -n lab --held=false")

		ref := lab.Ref("node")
		m := s.enrol(ref, onHold)
		s.makeNode(ref, api.Node{Name: "metal3~web"}, "{}")
		check("node", "Ironic's client to manage the node", api.CauseHeld, register, "baremetal node manage "+s.host(ref).Node.UUID)
		s.carryOut(ref, api.VerbRegister)
		check("node", "a request from Ironic's client", api.CauseHeld, adopt, "Ironic's client manages it, as the node metal3~web", "next request")
		m.fail(deploy, api.CodeBMCRefused)
		s.provision(ref)
		check("node", "a request from Ironic's client, or a retry", api.CauseBMCTrouble, nil, "Ironic's client manages it")
	})
}

func TestANodeIsFoundAndOutlastsARestore(t *testing.T) {
	onSite(t, func(s *site) {
		const fields = `{"extra":{"note":"sealed"}}`
		ctx, ref, node := s.t.Context(), lab.Ref("web"), api.Node{UUID: "0b1f3c52-7a4e-4d1b-9c55-2f6e8a9d0c11", Name: "metal3~web"}
		m := s.provisionedHost(ref)
		s.enrol(lab.Ref("other"))
		s.makeNode(ref, node, fields)
		s.restore(s.backup(), provisioner.RestoreConfig{})
		s.pass(48 * time.Hour)

		for _, text := range []string{node.UUID, "METAL3~web"} {
			found := must(s.Hosts().List(lab, api.ListOptions{Find: text}))(s).Items
			want(s, "hosts found by "+text, len(found), 1)
			want(s, "its node", []any{*found[0].Status.Node, found[0].Spec.Held}, []any{node, true})
		}
		nodes := s.Nodes(lab)
		want(s, "the sealed fields", string(must(nodes.Fields(nodes.Find(nodeapi.Key{Kind: nodeapi.ByUUID, Value: node.UUID})))(s)), fields)
		want(s, "the calls", m.asked(), nil)
		refused(s.Hosts().Patch(ctx, admin, ref, []byte(endHold)))(s, api.CodeInUse, "Ironic's API")

		elsewhere := api.Scope{Tenant: lab.Tenant, Namespace: api.Default}
		must(s.Move(ctx, admin, ref, api.Move{Namespace: elsewhere.Namespace}))(s)
		want(s, "the node of a moved host", s.host(elsewhere.Ref("web")).Node, nil)
		s.setHost(elsewhere.Ref("web"), endHold)
	})
}
