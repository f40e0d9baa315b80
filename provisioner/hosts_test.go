package provisioner_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestDeleteFinishesAtOnceFromEveryState(t *testing.T) {
	t.Parallel()
	h := lab.Ref("h1")
	// Each state that has work is held by a call that hangs.
	reach := map[api.State]func(*site) *machine{
		api.StateDiscovered: func(s *site) *machine {
			return s.enrol(h, func(_ *machine, h *api.NewHost) { h.Login, h.Spec.BMC = nil, api.BMC{} })
		},
		api.StateRegistering:  func(s *site) *machine { return s.enrol(h, failing(identify, hang)) },
		api.StateInspecting:   func(s *site) *machine { return s.enrol(h, failing(inspect, hang)) },
		api.StateAvailable:    func(s *site) *machine { return s.enrol(h) },
		api.StateProvisioning: func(s *site) *machine { return s.provisionedHost(h, failing(deploy, hang)) },
		api.StateProvisioned:  func(s *site) *machine { return s.provisionedHost(h) },
		api.StateDeprovisioning: func(s *site) *machine {
			m := s.provisionedHost(h, failing(undeploy, hang))
			must(s.Do(s.t.Context(), admin, h, api.VerbDeprovision))(s)
			return m
		},
		api.StateCleaning:    func(s *site) *machine { return s.erasedHost(h, failing(erase, hang)) },
		api.StateQuarantined: func(s *site) *machine { return s.erasedHost(h, failing(erase, api.CodeDiskFailed)) },
		api.StateDeleting: func(s *site) *machine {
			m := s.enrol(h, failing(leave, hang))
			s.deleteHost(h, usual)
			return m
		},
	}
	// Only cleanup that is under way is waited for. Any other call is cancelled.
	cleanup := []api.State{api.StateDeprovisioning, api.StateCleaning, api.StateQuarantined, api.StateDeleting}
	for _, state := range api.States() {
		for name, opts := range map[string]api.DeleteOptions{"usual": usual, "forced": force} {
			t.Run(string(state)+" "+name, func(t *testing.T) {
				onSite(t, func(s *site) {
					m := reach[state](s)
					want(s, "the state", s.host(h).State, state)
					op := s.deleteHost(h, opts)
					if !opts.Force && slices.Contains(cleanup, state) {
						m.mend()
					}
					s.ends(op, 0)
					want(s, "calls that still hang", m.hanging(), 0)
					refused(s.Hosts().Get(h))(s, api.CodeNotFound)
					want(s, "credentials left", len(all(s, s.Credentials().Reader, lab)), 0)
					want(s, "tombstones", len(all(s, s.Tombstones(), lab)), 1)
				})
			})
		}
	}
}

func TestHostThatNeverRegisteredIsDeletedWithoutItsBMC(t *testing.T) {
	for _, code := range []api.Code{api.CodeCredentialsRejected, api.CodeBMCUnreachable, hang} {
		t.Run(string(code), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.enrol(lab.Ref("h1"), failing(everyCall, code))
				s.endsClean(s.deleteHost(lab.Ref("h1"), usual))
				s.pass(time.Hour)
				want(s, "calls", m.asked(), nil)
			})
		})
	}
}

func TestMachineIsNotEnrolledAgainWhileItIsBeingDeleted(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.provisionedHost(lab.Ref("old"), failing(wipe, hang))
		op := s.deleteHost(lab.Ref("old"), usual)
		refused(s.Hosts().Create(s.t.Context(), admin, lab, m.enrolment("new")))(s, api.CodeDuplicateMachine, `"old"`, "still being deleted")
		m.mend()
		s.endsClean(op)
		must(s.Hosts().Create(s.t.Context(), admin, lab, m.enrolment("new")))(s)
		want(s, "the new host", s.host(lab.Ref("new")).State, api.StateAvailable)
	})
}

func TestHostThatWillNotPowerOffIsRemovedAndSaysSo(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h1")
		s.provisionedHost(h, failing(setPower, api.CodeBMCBusy))
		op := s.deleteHost(h, usual)
		s.pass(5 * time.Minute)
		got := all(s, s.Hosts().Reader, lab)[0].Status
		want(s, "what it is at", got.Step+" "+string(got.Error.Code), "power-off BMCBusy")
		want(s, "the deadline", got.Deletion.Deadline, op.StartedAt.Add(30*time.Minute))

		// The last half minute is kept for the step after it.
		want(s, "skipped", s.ends(op, 30*time.Minute-30*time.Second), []string{"h1:power-off"})
		want(s, "the power on the tombstone", all(s, s.Tombstones(), lab)[0].Status.Power, api.PowerOn)
	})
}

func TestHostIsDeletedWithoutItsDriver(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(1)
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		s.check(s.Close())
		s.open()
		want(s, "the release skipped", s.ends(s.release(red.Ref("web"), usual), 0), []string{"web:wipe"})
		want(s, "the error", s.host(lab.Ref("h1")).Error.Code, api.CodeMissing)
		want(s, "the delete skipped", s.ends(s.deleteHost(lab.Ref("h1"), usual), 0), []string{"h1:wipe", "h1:power-off", "h1:leave-backend"})
	})
}

func TestEnrolmentIsSafeToRepeatAndToCorrect(t *testing.T) {
	onSite(t, func(s *site) {
		right, wrong, ctx := newMachine("right"), newMachine("wrong"), s.t.Context()
		s.rack[right.id], s.rack[wrong.id] = right, wrong
		wrong.fail(everyCall, api.CodeBMCUnreachable)
		request := wrong.enrolment("h1")
		request.Spec.BMC.Address = "tset://right"
		refused(s.Hosts().Create(ctx, admin, lab, request))(s, api.CodeUnknownScheme)
		want(s, "credentials left", len(all(s, s.Credentials().Reader, lab)), 0)

		once := admin
		once.IdempotencyKey = "key"
		first := must(s.Hosts().Create(ctx, once, lab, wrong.enrolment("h1")))(s)
		want(s, "the host of a repeat", must(s.Hosts().Create(ctx, once, lab, wrong.enrolment("h1")))(s).UID, first.UID)
		s.setHost(first.Ref, `{"spec":{"bmc":{"address":"test://right"}},"login":{"username":"admin","password":"right"}}`)
		want(s, "the corrected host", s.host(first.Ref).State, api.StateAvailable)
		want(s, "credentials", len(all(s, s.Credentials().Reader, lab)), 1)
	})
}

func TestRestoreAndImportWriteNothing(t *testing.T) {
	onSite(t, func(s *site) {
		claimed, spare := s.stock(1)[0], s.enrol(lab.Ref("spare"))
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		claimed.asked()
		backup := s.t.TempDir()
		s.check(s.Close())
		s.check(os.CopyFS(backup, os.DirFS(s.dir)))

		// The backup knows nothing of this OS.
		s.open(s.rack)
		s.provision(lab.Ref("spare"))
		spare.asked()
		s.dir = backup
		s.restart()
		s.setHost(lab.Ref("h1"), `{"labels":{"a":"b"},"spec":{"cleaning":"full","rootDisk":{"serial":"other"}}}`)
		s.pass(72 * time.Hour)
		want(s, "calls after a restore", append(claimed.asked(), spare.asked()...), nil)

		s.dir = s.t.TempDir()
		s.restart()
		s.addScope(lab)
		must(s.Hosts().Create(s.t.Context(), admin, lab, claimed.enrolment("h1")))(s)
		s.pass(72 * time.Hour)
		want(s, "calls after an import", claimed.asked(), []call{identify})
	})
}

func TestPowerIsNotCutUnderAWipe(t *testing.T) {
	onSite(t, func(s *site) {
		h := lab.Ref("h1")
		m := s.erasedHost(h, failing(erase, hang))
		refused(s.SetPower(s.t.Context(), admin, h, api.SetPower{Action: api.TurnOff, Hard: true}))(s, api.CodeWrongState, "cleaning")
		op := s.deleteHost(h, usual)
		want(s, "calls", m.asked(), nil)
		want(s, "erases that go on", m.hanging(), 1)
		m.mend()
		s.endsClean(op)
	})
}

func TestWorkThatNeedsAMissingRamdiskIsRefusedUpFront(t *testing.T) {
	onSite(t, func(s *site) {
		bare := func(_ *machine, h *api.NewHost) {
			h.Spec.BMC.Address, h.Spec.Inspect = h.Spec.BMC.Address+"?agent", api.InspectBMC
		}
		idle, running, ctx, order := lab.Ref("idle"), lab.Ref("running"), s.t.Context(), api.Provision{Image: "os"}
		machines := []*machine{s.enrol(idle, bare), s.enrol(running, bare, adopted)}
		before := all(s, s.Hosts().Reader, lab)
		refused(s.Provision(ctx, admin, idle, order))(s, api.CodeRamdiskMissing, "hostctl ramdisk build")
		refused(s.Clean(ctx, admin, idle, api.Clean{}))(s, api.CodeRamdiskMissing)
		refused(s.Rebuild(ctx, admin, running, order))(s, api.CodeRamdiskMissing)
		refused(s.Do(ctx, admin, running, api.VerbDeprovision))(s, api.CodeRamdiskMissing)
		want(s, "the hosts", all(s, s.Hosts().Reader, lab), before)

		must(s.tryClaim(admin, red.Ref("web"), api.ClaimSpec{Adopt: true, Host: running.Name}))(s)
		refused(s.RebuildClaim(ctx, confined, red.Ref("web"), order))(s, api.CodeRamdiskMissing)
		want(s, "calls", append(machines[0].asked(), machines[1].asked()...), nil)

		// What needs none is not held up, and neither is a delete.
		s.endsClean(must(s.Do(ctx, admin, idle, api.VerbInspect))(s))
		s.endsClean(must(s.SetPower(ctx, admin, idle, api.SetPower{Action: api.TurnOn}))(s))
		want(s, "skipped", s.ends(s.deleteHost(idle, api.DeleteOptions{Wipe: true}), 0), []string{"idle:wipe"})
	})
}

// If the other sled's MAC were stored as the host's, the agent would later take that sled for the host, and wipe it.
func TestBMCsInventoryOfASwappedSledIsRefused(t *testing.T) {
	onSite(t, func(s *site) {
		const own, other = "02:00:00:00:00:01", "02:00:00:00:00:03"
		sled := func(mac string) option {
			return func(m *machine, h *api.NewHost) {
				m.hardware.System.Serial, m.hardware.NICs, h.Spec.Inspect = "chassis", []api.NIC{{MAC: mac}}, api.InspectBMC
			}
		}
		ref := lab.Ref("first")
		m := s.enrol(ref, sled(own))
		s.enrol(lab.Ref("second"), sled("02:00:00:00:00:02"))

		locked(m, func() bool { m.hardware.NICs = []api.NIC{{MAC: other}}; return true })
		must(s.Do(s.t.Context(), admin, ref, api.VerbInspect))(s)
		status := s.host(ref)
		want(s, "MACs", status.Hardware.MACs, []string{own})
		want(s, "error", status.Error.Code, api.CodeWrongMachine)
	})
}
