package bmc

import (
	"context"
	"io"
	"strings"
	"sync/atomic"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Terminal returns the two ends of a console. shell says that the keys could reach the BMC's command line.
type Terminal func(shell bool) (keys io.Reader, screen io.Writer)

// Console attaches to the serial console until ctx ends, by the first of the BMC's ways that opens.
func (c Conn) Console(ctx context.Context, to Terminal) error {
	ways, used, err := c.consoleWays(ctx)
	if err != nil {
		return err
	}
	failure := api.Errorf(api.CodeUnsupported, "the BMC offers no serial console")
	var told []string
	for _, way := range ways {
		keys, screen := to(way.Shell)
		watched := &watchedScreen{Writer: screen}
		err := c.attach(ctx, way, used, keys, watched)
		if err == nil {
			return nil
		}
		if failure = fromBMC(err); way.Name != "" {
			failure.Message = "by " + way.Name + ": " + failure.Message
		}
		// Another way could take the console from whoever has it.
		if watched.written.Load() || ctx.Err() != nil || failure.Code == api.CodeInUse {
			return failure
		}
		told = append(told, failure.Message)
		failure.Message = strings.Join(told, "; and ")
	}
	return failure
}

// consoleWays proves the login in the usual way first, so that a wrong one is remembered and tried no further.
func (c Conn) consoleWays(ctx context.Context) (ways []drivers.ConsoleWay, used settings, err error) {
	type consoleMachine interface {
		drivers.Machine
		drivers.Console
	}
	find := func(ctx context.Context, m consoleMachine) (err error) {
		if err := checkLogin(ctx, m); err != nil {
			return err
		}
		if finder, ok := m.(drivers.ConsoleFinder); ok {
			ways, err = finder.ConsoleWays(ctx)
		} else {
			ways = []drivers.ConsoleWay{{Console: m}}
		}
		return err
	}
	c.used = &used
	err = c.politely(ctx, true, func(ctx context.Context, c Conn) error { return Use(ctx, c, find) })
	return ways, used, err
}

// attach remembers a rejection for that way alone: an account may use Redfish, and not IPMI or SSH.
func (c Conn) attach(ctx context.Context, way drivers.ConsoleWay, used settings, keys io.Reader, screen io.Writer) error {
	p, login := c.pool, used.login
	login.Username += "\x00console " + way.Name
	if rejected := p.DB.Snapshot().Rejected(used.endpoint, login); rejected != nil {
		return rejected
	}
	err := way.Console.Console(ctx, keys, screen)
	if !api.HasCode(err, api.CodeCredentialsRejected) {
		return err
	}
	if err := p.permitted(); err != nil {
		return err
	}
	failure := fromBMC(err)
	if h := p.DB.State().Host(c.uid); h != nil {
		failure.Message += "; BMCs lock accounts, so that is not tried again until the login changes or `hostctl credential verify " + h.Spec.BMC.Credential + "`"
	}
	p.DB.StoreEventually(p.ctx, func(tx *rules.Tx) error {
		tx.Reject(c.uid, used.endpoint, login, failure)
		return nil
	})
	return failure
}

// trustSSHKey accepts the key in the host's spec. If there is none, it stores this one before the password is sent.
func (c Conn) trustSSHKey(ctx context.Context, endpoint, shown string) error {
	if h := c.pool.DB.State().Host(c.uid); h != nil && h.Spec.BMC.SSHHostKey == "" {
		if err := c.pool.DB.Store(ctx, func(tx *rules.Tx) { tx.PinSSHKey(c.uid, endpoint, shown) }); err != nil {
			return err
		}
	}
	h := c.pool.DB.State().Host(c.uid)
	switch {
	case h == nil || h.Link.Endpoint != endpoint:
		return api.Errorf(api.CodeUnavailable, "the host was changed while its BMC was being asked")
	case h.Spec.BMC.SSHHostKey != shown:
		return api.Errorf(api.CodeCertificateChanged, "the BMC's SSH host key is %s and not %s, so it was sent no password; "+
			"if you expected that, accept it with `hostctl host set NAME --bmc-ssh-host-key %[1]s`", shown, h.Spec.BMC.SSHHostKey)
	}
	return nil
}

type watchedScreen struct {
	io.Writer
	written atomic.Bool
}

func (s *watchedScreen) Write(data []byte) (int, error) {
	s.written.Store(true)
	return s.Writer.Write(data)
}
