package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// detachKey is Ctrl-].
const detachKey = 0x1d

func (h hosts) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console NAME",
		Short: "Attach to a host's serial console",
		Long: `Attach to a host's serial console, where its driver has one. Ctrl-] detaches.

What the machine prints reaches your terminal as it is, escape sequences included.`,
		Example: "  hostctl host console web1",
		Args:    exactly(1, "one name"),
		RunE: h.online(func(ctx context.Context, args []string) error {
			if err := h.choose(new(selection), args); err != nil {
				return err
			}
			ctx, detach := context.WithCancel(ctx)
			defer detach()
			attached := "Attached to " + args[0] + "."
			if h.canAsk {
				attached += " Ctrl-] detaches.\r" // a raw terminal adds no carriage return
				fd := int(os.Stdin.Fd())
				if cooked, err := term.MakeRaw(fd); err == nil {
					defer func() { _ = term.Restore(fd, cooked) }()
				}
			}
			return unlessDetached(ctx, h.client.Hosts(h.scope).Console(ctx, args[0], keysUntilDetach{h.stdin, detach}, &consoleScreen{h.app, attached}))
		}),
	}
}

func (c claims) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "console NAME",
		Short:   "Watch the serial console of a claim's host",
		Example: "  hostctl claim console web",
		Args:    exactly(1, "one name"),
		RunE: c.online(func(ctx context.Context, args []string) error {
			if err := c.choose(new(selection), args); err != nil {
				return err
			}
			return unlessDetached(ctx, c.client.Claims(c.scope).Console(ctx, args[0], &consoleScreen{c.app, "Attached to " + args[0] + "."}))
		}),
	}
}

func unlessDetached(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it is how a console is left
	}
	return err
}

// consoleScreen says its greeting at the console's first write, which is empty if the machine is silent.
type consoleScreen struct {
	*app
	greeting string
}

func (s *consoleScreen) Write(p []byte) (int, error) {
	if s.greeting != "" {
		fmt.Fprintln(s.stderr, s.greeting)
		s.greeting = ""
	}
	return s.stdout.Write(p)
}

type keysUntilDetach struct {
	keys   io.Reader
	detach func()
}

func (k keysUntilDetach) Read(p []byte) (int, error) {
	n, err := k.keys.Read(p)
	if bytes.IndexByte(p[:n], detachKey) >= 0 {
		k.detach()
		return 0, io.EOF
	}
	return n, err
}
