package ironic

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

const (
	// patience is how long one call waits for a lock or a change.
	patience = time.Minute
	// shutdownSeconds bounds Ironic's wait for an OS, during which it locks the node against a hard cut.
	shutdownSeconds = 170
)

var powerStates = map[nodes.TargetPowerState]api.Power{nodes.PowerOn: api.PowerOn, nodes.PowerOff: api.PowerOff}

func (n *node) power() api.Power {
	if power, known := powerStates[n.Power]; known && n.TargetPower == "" {
		return power
	}
	return api.PowerUnknown
}

func (m *machine) Power(ctx context.Context) (api.Power, error) {
	n, err := m.read(ctx)
	if err != nil {
		return api.PowerUnknown, err
	}
	return n.power(), nil
}

// SetPower asks even if the node reads as wanted, since Ironic's reading can be minutes old.
func (m *machine) SetPower(ctx context.Context, want api.Power) error {
	target, ok := map[api.Power]nodes.TargetPowerState{api.PowerOn: nodes.PowerOn, api.PowerOff: nodes.PowerOff}[want]
	if !ok {
		return invalid("the power cannot be set to %.40q", want)
	}
	asked := false
	return m.until(ctx, func(n *node) (bool, error) {
		switch {
		case n.TargetPower != "":
			return false, nil
		case asked && (n.power() != want || n.LastError.known()):
			return false, api.Errorf(api.CodeBMCUnreachable, "%v", m.failure(n, "Ironic could not turn the power "+string(want)))
		case asked, n.power() == want && !m.mayStop(n):
			return true, nil
		}
		err := m.askPower(ctx, n, nodes.PowerStateOpts{Target: target})
		asked = err == nil
		return false, err
	})
}

func (m *machine) Shutdown(ctx context.Context) error {
	return m.until(ctx, func(n *node) (bool, error) {
		if n.power() == api.PowerOff || n.TargetPower == nodes.PowerOff {
			return true, nil
		}
		err := m.askPower(ctx, n, nodes.PowerStateOpts{Target: nodes.SoftPowerOff, Timeout: shutdownSeconds})
		if status(err) == http.StatusBadRequest {
			err = api.Errorf(api.CodeUnsupported, "%v", err)
		}
		return true, err
	})
}

func (m *machine) askPower(ctx context.Context, n *node, ask nodes.PowerStateOpts) error {
	switch {
	case !m.mayStop(n):
		return m.inUse(n)
	case n.in(nodes.Cleaning, nodes.CleanWait):
		return api.Errorf(api.CodeBMCBusy, "Ironic changes no power while it cleans the node")
	}
	return m.call(ctx, func(s *gophercloud.ServiceClient) error {
		return nodes.ChangePowerState(ctx, s, n.UUID, ask).ExtractErr()
	})
}

// until reads the node and calls try, until that is done or fails on anything but a lock.
func (m *machine) until(ctx context.Context, try func(*node) (done bool, err error)) error {
	limit, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	for range backoff.Tries(limit, 20*time.Millisecond, 2*time.Second) {
		n, err := m.read(ctx)
		if err != nil {
			return err
		}
		done, err := try(n)
		if (done || err != nil) && status(err) != http.StatusConflict {
			return err
		}
		last = cmp.Or(err, error(api.Errorf(api.CodeBMCBusy, "Ironic is still busy with the node, which is %s", m.hide(string(n.State)))))
	}
	return last
}
