package drivertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// rig is a driver and its machine, with at most one flaw.
type rig struct {
	flaw     string
	view     View
	requests int
	password api.Secret
	polls    map[drivers.Job]int
	left     bool
	ended    chan struct{}
}

func (*rig) Name() string      { return "rig" }
func (*rig) Schemes() []string { return []string{"rig"} }

func (r *rig) Locate(address *url.URL) (drivers.Location, error) {
	at := drivers.Location{Endpoint: address.Host, Capabilities: api.Capabilities{
		Power: true, BootDevice: true, Inventory: true, Console: true, Reset: true, Password: true, Boot: api.BootByVirtualMedia,
	}}
	if address.Host == "backend" {
		at.Capabilities = api.Capabilities{Power: true, Deploy: true}
	}
	if r.flaw == "an endpoint that varies" {
		r.polls["locate"]++
		at.Endpoint += fmt.Sprint(r.polls["locate"])
	}
	return at, nil
}

func (r *rig) Open(target drivers.Target) (drivers.Machine, error) {
	h := &handle{rig: r, target: target}
	switch r.flaw {
	case "a login in Open":
		r.requests++
	case "promises that are not kept":
		return struct{ drivers.Machine }{h}, nil
	}
	return h, nil
}

type handle struct {
	*rig
	target drivers.Target
	closed bool
}

// do reaches the machine and, unless the flaw is to skip it, makes a change.
func (h *handle) do(ctx context.Context, skip string, change func()) error {
	if permit := h.target.Permit; permit != nil && permit() != nil && h.flaw != "no heed of the permit" {
		return permit()
	}
	h.requests++
	dead, wrong := h.target.Address.Host == "dead", h.target.Login.Password != h.password
	switch {
	case ctx.Err() != nil && h.flaw == "no heed of the context":
		<-h.ended
		return nil
	case dead && h.flaw == "an error with no code":
		return errors.New("no answer")
	case dead && h.flaw == "a dead BMC as a permanent error", wrong && h.flaw == "a wrong password as another error":
		return api.Errorf(api.CodeBMCRefused, "no")
	case dead:
		return api.Errorf(api.CodeBMCUnreachable, "no answer")
	case wrong && h.flaw == "a password in an error":
		return api.Errorf(api.CodeCredentialsRejected, "%s is wrong", h.target.Login.Password.Reveal())
	case wrong && h.flaw != "any password":
		return api.Errorf(api.CodeCredentialsRejected, "wrong")
	case h.flaw != skip:
		change()
	}
	return nil
}

func (h *handle) read(ctx context.Context) error { return h.do(ctx, "", func() {}) }

func (h *handle) refuse(flaw string, when bool) error {
	if h.flaw == flaw && when {
		return api.Errorf(api.CodeBMCRefused, "%s", flaw)
	}
	return nil
}

func (h *handle) Identify(ctx context.Context) (id drivers.Identity, err error) {
	if id.Hardware.Serial = "1"; h.flaw == "an identity that varies" {
		id.Hardware.Model = fmt.Sprint(h.requests)
	}
	return id, h.read(ctx)
}

func (h *handle) Close(context.Context) error {
	defer func() { h.closed = true }()
	return h.refuse("no second Close", h.closed)
}

func (h *handle) Power(ctx context.Context) (api.Power, error) { return h.view.Power, h.read(ctx) }

func (h *handle) SetPower(ctx context.Context, want api.Power) error {
	return errors.Join(h.refuse("no second power-on", want == api.PowerOn && h.view.Power == want),
		h.do(ctx, "a switch with no effect", func() { h.view.Power = want }))
}

func (h *handle) SetBoot(ctx context.Context, boot drivers.Boot) error {
	return h.do(ctx, "an override with no effect", func() { h.view.Boot = boot.Device })
}

func (h *handle) InsertMedia(ctx context.Context, iso string) error {
	if h.flaw == "media that is not replaced" && h.view.Media != "" {
		return h.read(ctx)
	}
	return h.do(ctx, "-", func() { h.view.Media = iso })
}

func (h *handle) EjectMedia(ctx context.Context) error {
	return errors.Join(h.refuse("no eject of an empty drive", h.view.Media == ""), h.do(ctx, "-", func() { h.view.Media = "" }))
}

func (h *handle) Inventory(ctx context.Context) (inv *api.Inventory, err error) {
	err = h.do(ctx, "no inventory", func() { inv = &api.Inventory{} })
	return inv, err
}

func (h *handle) Console(ctx context.Context, _ io.Reader, _ io.Writer) error {
	return h.do(ctx, "a console that ends with its keys", func() { <-ctx.Done() })
}

func (h *handle) ResetBMC(context.Context) error {
	if h.flaw == "a reset of the machine" {
		h.view.Power = api.PowerUnknown
	}
	return nil
}

func (h *handle) ChangePassword(ctx context.Context, password api.Secret) error {
	return h.do(ctx, "a password that stays", func() { h.password = password })
}

func (h *handle) Inspect(_ context.Context, job drivers.Job) (bool, error) {
	if h.flaw == "jobs that a new handle forgets" {
		return false, nil
	}
	h.polls[job]++
	return h.polls[job] == 3 || (h.polls[job] > 3 && h.flaw != "jobs that start again"), nil
}

func (h *handle) Deploy(ctx context.Context, job drivers.Job, _ drivers.Deployment) (bool, error) {
	_ = h.do(ctx, "a deploy that leaves the machine off", func() { h.view.Power = api.PowerOn })
	return h.Inspect(ctx, job)
}

func (h *handle) Undeploy(ctx context.Context, job drivers.Job) (bool, error) {
	return h.Inspect(ctx, job)
}

func (h *handle) Clean(ctx context.Context, job drivers.Job, _ api.CleaningMode) (bool, error) {
	return h.Inspect(ctx, job)
}

func (h *handle) Leave(context.Context) error {
	defer func() { h.left = true }()
	return h.refuse("no second Leave", h.left)
}

func TestEachFlawIsCaught(t *testing.T) {
	for flaw, want := range map[string]string{
		"none":                                 "",
		"an endpoint that varies":              "Locate",
		"a login in Open":                      "Locate",
		"promises that are not kept":           "Capabilities",
		"an identity that varies":              "Identify",
		"a switch with no effect":              "Power",
		"no second power-on":                   "Power",
		"media that is not replaced":           "Media",
		"no eject of an empty drive":           "Media",
		"an override with no effect":           "Boot",
		"no inventory":                         "Inventory",
		"a console that ends with its keys":    "Console",
		"jobs that a new handle forgets":       "Jobs",
		"jobs that start again":                "Jobs",
		"a deploy that leaves the machine off": "Jobs",
		"no heed of the context":               "Cancelled",
		"no heed of the permit":                "Permit",
		"an error with no code":                "DeadBMC",
		"a dead BMC as a permanent error":      "DeadBMC",
		"no second Close":                      "Close",
		"a password that stays":                "ChangePassword",
		"any password":                         "WrongPassword",
		"a wrong password as another error":    "WrongPassword",
		"a password in an error":               "WrongPassword",
		"no second Leave":                      "Leave",
		"a reset of the machine":               "Reset",
	} {
		t.Run(flaw, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var failed []string
				for _, address := range []string{"rig://bmc", "rig://backend"} {
					r := &rig{flaw: flaw, password: "the-right-one", polls: map[drivers.Job]int{}, ended: make(chan struct{})}
					defer close(r.ended)
					s := Subject{
						Driver: r, Address: address, DeadAddress: "rig://dead", Login: api.Login{Password: r.password},
						Observe: func() View { return r.view }, Requests: func() int { return r.requests },
					}
					for _, c := range checks {
						if err := c.try(t.Context(), s); err != nil && !errors.Is(err, errSkip) {
							t.Log(err)
							failed = append(failed, c.name)
							break
						}
					}
				}
				if failed = slices.Compact(failed); fmt.Sprint(failed) != "["+want+"]" {
					t.Errorf("%v failed, want [%s]", failed, want)
				}
			})
		})
	}
}
