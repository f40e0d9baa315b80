package provisioner

import (
	"context"
	"io"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Console attaches to a serial console, and returns why that ended.
type Console func(ctx context.Context, keys io.Reader, screen io.Writer) error

// HostConsole returns a host's serial console.
func (p *Provisioner) HostConsole(call Call, ref api.Ref) (Console, error) {
	h, err := lookup[*hostRecord](p.live.Load(), hosts, ref, "")
	if err != nil {
		return nil, err
	}
	// What another tenant runs is not for the host's own tenant to see.
	return p.console(call, h, func(now *hostRecord) bool {
		return !call.Confined || (now.Tenant == h.Tenant && (now.Hold == nil || now.Hold.Claim.Tenant == h.Tenant))
	})
}

// ClaimConsole returns the output of the console of a claim's host, until its
// release. Keys are dropped, as they would reach the firmware's setup.
func (p *Provisioner) ClaimConsole(call Call, ref api.Ref) (Console, error) {
	c, h, err := p.live.Load().heldHost(ref, "")
	if err != nil {
		return nil, err
	}
	attach, err := p.console(call, h, func(h *hostRecord) bool { return h.Hold != nil && h.Hold.UID == c.UID && !h.Hold.Releasing })
	return func(ctx context.Context, keys io.Reader, screen io.Writer) error {
		go func() { _, _ = io.Copy(io.Discard, keys) }()
		return attach(ctx, strings.NewReader(""), screen)
	}, err
}

var errConsoleLost = api.Errorf(api.CodeForbidden, "the host's console is not the caller's: the host is gone, released or held by another tenant")

func (p *Provisioner) console(call Call, h *hostRecord, allowed func(*hostRecord) bool) (Console, error) {
	if err := h.requires(h.Link.Capabilities.Console, "reach a serial console"); err != nil {
		return nil, err
	}
	if !allowed(h) {
		return nil, errConsoleLost
	}
	return func(ctx context.Context, keys io.Reader, screen io.Writer) error {
		r, ok := p.running(h.UID)
		if !ok {
			return errHostGone
		}
		if !r.console.CompareAndSwap(false, true) {
			return api.Errorf(api.CodeInUse, "someone else is attached to the console")
		}
		defer r.console.Store(false)
		p.log.Info("console attached", "host", h.String(), "actor", call.Actor)

		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		changed, unsubscribe := p.signals.subscribe(h.UID)
		defer unsubscribe()
		go func() {
			for ctx.Err() == nil {
				if now := p.live.Load().host(h.UID); now == nil || !allowed(now) {
					stop(errConsoleLost)
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		}()
		err := bmc{p: p, r: r, uid: h.UID}.attach(ctx, keys, screen)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}, nil
}

func (b bmc) attach(ctx context.Context, keys io.Reader, screen io.Writer) error {
	var console drivers.Console
	// The login is proved in the usual way first, so that a wrong one is remembered.
	err := use(ctx, b, func(ctx context.Context, m interface {
		drivers.Machine
		drivers.Console
	},
	) error {
		console = m
		return checkLogin(ctx, m)
	})
	if err != nil {
		return err
	}
	if failure := api.AsError(console.Console(ctx, keys, screen)); failure != nil {
		failure.FromBMC = true
		return failure
	}
	return nil
}
