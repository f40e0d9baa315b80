package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
)

// editHost sends a merge patch, alone or as an apply, and reports whether it was stored.
func (s *simulation) editHost(host *simObject, format string, args ...any) bool {
	patch := fmt.Sprintf(format, args...)
	if s.ending || !s.oneIn(3) {
		return s.askHost(host, "edit "+patch, func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			_, err := p.Hosts().Patch(ctx, Call{}, host.Ref, []byte(patch))
			return api.Operation{}, err
		})
	}
	item := api.ApplyItem{Kind: api.KindHost, Ref: host.Ref}
	if err := json.Unmarshal([]byte(patch), &item); err != nil {
		panic(err)
	}
	opts := api.ApplyOptions{DryRun: s.oneIn(6), AllowWrites: !s.oneIn(3)}
	return s.askHost(host, fmt.Sprintf("apply %+v %s", opts, patch), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return api.Operation{}, s.apply(ctx, p, item, opts)
	}) && !opts.DryRun
}

func (s *simulation) apply(ctx context.Context, p *Provisioner, item api.ApplyItem, opts api.ApplyOptions) error {
	_, err := p.Apply(ctx, Call{}, item.Scope, []api.ApplyItem{item}, opts, func(api.Kind, api.Ref, api.Verb) error { return nil })
	if err == nil && !opts.DryRun {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reached["apply of a "+string(item.Kind)] = true
	}
	return err
}

func (s *simulation) editLabel(host *simObject) {
	if label := anyOf(s.dice, "a", "b"); s.editHost(host, `{"labels":{"rack":%q}}`, label) {
		host.label = label
	}
}

func (s *simulation) editProtection(host *simObject) {
	if s.editHost(host, `{"spec":{"protected":%t}}`, !host.protected) {
		host.protected, host.protectedAt = !host.protected, time.Now()
		if host.protected && !s.ending && !s.oneIn(3) { // little else can happen meanwhile
			s.next(onHost((*simulation).useHost), onHost((*simulation).editProtection))
		}
	}
}

func (s *simulation) editMaintenance(host *simObject) {
	note, pausedAt := "", time.Time{}
	if host.pausedAt.IsZero() {
		note = "a fan"
	}
	if !s.editHost(host, `{"spec":{"maintenance":%q}}`, note) {
		return
	}
	live := s.live(host) // a pause that has been too long has ended them by now
	if note != "" {
		pausedAt = time.Now()
		if !s.oneIn(4) {
			meanwhile := s.someInterruption()
			if len(live) > 0 && s.oneIn(2) {
				meanwhile = (*simulation).sleepLong
			}
			s.next(meanwhile, onHost((*simulation).editMaintenance))
		}
	}
	if host.pausedAt = pausedAt; note == "" && s.daemon.p.db.State().Operation(host.replacing).Running() {
		s.replaced(host)
	}
}

func (s *simulation) editCleaning(host *simObject) {
	if mode := anyOf(s.dice, api.CleanNone, api.CleanMetadata, api.CleanFull); s.editHost(host, `{"spec":{"cleaning":%q}}`, mode) {
		s.setCleaning(host, mode)
	}
}

func (s *simulation) editKeepList(host *simObject) {
	keep, list := "", "null"
	if host.keep == "" || s.oneIn(4) {
		keep = anyOf(s.dice, host.machine.disks...).serial
		list = fmt.Sprintf(`[{"serial":%q}]`, keep)
	}
	if s.editHost(host, `{"spec":{"keepDisks":%s}}`, list) && keep != host.keep {
		host.keep = keep
		s.withdraw(host, "a change of the keep list", func(i *simIntent) bool { return i.conform == nil || i.conform.mayDestroy() })
		if keep != "" && s.oneIn(2) {
			s.next(anyOf(s.dice, (*simulation).changeDisks, (*simulation).changeBoard, idle), onHost((*simulation).useHost))
		}
	}
}

// letRegister answers for a machine that was found powered on.
func (s *simulation) letRegister(host *simObject) {
	if s.oneIn(3) {
		s.editHost(host, `{"spec":{"allowReboot":true}}`)
	} else if s.editHost(host, `{"spec":{"adopt":true}}`) && !host.toAdopt {
		host.toAdopt, host.adopted, host.mayBeWritten, s.reached["adopted later"] = true, true, true, true
	}
}

func (s *simulation) newLogin() string {
	return fmt.Sprintf(`{"username":"admin","password":"new-%x"}`, s.dice.Uint64())
}

// mendPassword edits the host, or else its credential.
func (s *simulation) mendPassword(host *simObject) {
	var ok bool
	if login := s.newLogin(); s.oneIn(2) {
		ok = s.editHost(host, `{"login":%s}`, login)
	} else {
		ok = s.askHost(host, "edit the credential", func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			shown, err := p.Hosts().Get(host.Ref)
			if err == nil {
				_, err = p.Credentials().Patch(ctx, Call{}, host.Scope.Ref(shown.Spec.BMC.Credential), []byte(`{"spec":`+login+`}`))
			}
			return api.Operation{}, err
		})
	}
	if ok {
		s.resume(host, true)
	}
}

// editAddress gives another address of the same BMC.
func (s *simulation) editAddress(host *simObject) {
	if s.editHost(host, `{"spec":{"bmc":{"address":"sim://%s/%x"}},"login":%s}`, host.machine.name, s.dice.Uint64(), s.newLogin()) {
		s.reached["address edited"] = true
	}
}

func (s *simulation) loseCredential(host *simObject) {
	ref := host.Scope.Ref(host.Name + "-bmc")
	s.askHost(host, "delete the credential", func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.Credentials().Delete(ctx, Call{}, ref, api.DeleteOptions{Force: true})
	})
}

// repair runs one of the repairs that leave every intent as it is.
func (s *simulation) repair(host *simObject) {
	verb := anyOf(s.dice, api.VerbResetBMC, api.VerbVerifyLogin, api.VerbChangePassword)
	change := api.ChangePassword{Password: api.Secret(fmt.Sprintf("rotated-%x", s.dice.Uint64()))}
	if s.askHost(host, string(verb), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		if verb == api.VerbChangePassword {
			return p.ChangePassword(ctx, Call{}, host.Ref, change)
		}
		return p.Do(ctx, Call{}, host.Ref, verb)
	}) {
		s.reached[string(verb)] = true
		for _, i := range s.live(host) {
			if !i.stoppedAt.IsZero() {
				s.reached["repair while stopped"] = true
			}
		}
	}
}

func (s *simulation) replaceHardware(host *simObject) {
	m, before := host.machine, host.machine.forgottenAt
	m.forgottenAt = time.Now() // beforehand, since the request can be the end of a delete
	if !s.askHost(host, string(api.VerbReplaceHardware), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.ReplaceHardware(ctx, Call{}, host.Ref, api.ReplaceHardware{})
	}) {
		m.forgottenAt = before
		return
	}
	host.board, host.replacing, s.reached[string(api.VerbReplaceHardware)] = "", s.operations[len(s.operations)-1].ID, true
	// Maintenance holds a repair up, unless the host is being deleted or released.
	if h := s.daemon.p.db.State().Host(host.UID); host.pausedAt.IsZero() || h == nil || !h.Repair.Waiting() {
		s.replaced(host)
	}
}

// replaced notes that a replace-hardware has begun.
func (s *simulation) replaced(host *simObject) {
	s.withdraw(host, string(api.VerbReplaceHardware), nil)
	m := host.machine
	host.replacing, host.failed, m.forgottenAt, host.replacedAt = "", "", time.Now(), time.Now()
	m.distrust()
}
