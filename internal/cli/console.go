package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hostd-project/hostd/api"
)

// detachKey is Ctrl-].
const detachKey = 0x1d

func (h hosts) consoleCommand() *cobra.Command {
	var log bool
	cmd := h.forOne(&cobra.Command{
		Use:   "console NAME",
		Short: "Attach to a host's serial console",
		Long: `Attach to a host's serial console, where its driver has one. Ctrl-] detaches.

What the machine prints reaches your terminal as it is, escape sequences included.
--log prints what was last seen, as plain text, on a host that has --record-console.`,
		Example: "  hostctl host console web1\n  hostctl host console web1 --log",
	}, func(ctx context.Context, name string) error {
		if log {
			return h.printConsoleLog(ctx, name, h.client.Hosts(h.scope).ConsoleLog)
		}
		ctx, detach := context.WithCancel(ctx)
		defer detach()
		attached := "Attached to " + name + "."
		if h.canAsk {
			attached += " Ctrl-] detaches.\r" // a raw terminal adds no carriage return
			fd := int(os.Stdin.Fd())
			if cooked, err := term.MakeRaw(fd); err == nil {
				defer func() { _ = term.Restore(fd, cooked) }()
			}
		}
		return unlessDetached(ctx, h.client.Hosts(h.scope).Console(ctx, name, keysUntilDetach{h.stdin, detach}, &consoleScreen{h.app, attached}))
	})
	cmd.Flags().BoolVar(&log, "log", false, "print what was last seen, and do not attach")
	return cmd
}

func (c claims) consoleCommand() *cobra.Command {
	var log bool
	cmd := c.forOne(&cobra.Command{
		Use:     "console NAME",
		Short:   "Watch the serial console of a claim's host",
		Example: "  hostctl claim console web\n  hostctl claim console web --log",
	}, func(ctx context.Context, name string) error {
		if log {
			return c.printConsoleLog(ctx, name, c.client.Claims(c.scope).ConsoleLog)
		}
		return unlessDetached(ctx, c.client.Claims(c.scope).Console(ctx, name, &consoleScreen{c.app, "Attached to " + name + "."}))
	})
	cmd.Flags().BoolVar(&log, "log", false, "print what was last seen since the claim got the host, and do not attach")
	return cmd
}

// printConsoleLog says on stderr if lines are being missed, or there are none.
func (a *app) printConsoleLog(ctx context.Context, name string, read func(context.Context, string) (api.ConsoleLog, error)) error {
	log, err := read(ctx, name)
	if err != nil {
		return err
	}
	err = a.print(log, func(t *table) {
		for _, line := range log.Lines {
			t.row(clock(line.At) + "  " + line.Text)
		}
	})
	switch {
	case a.format.structured():
	case log.Error != nil:
		fmt.Fprintln(a.stderr, printable("Not recording: "+errorText(log.Error)+prefixed("; the next try is at ", due(log.RetryAt))))
	case log.State == api.RecordingPaused:
		fmt.Fprintln(a.stderr, "Not recording until the host's registration, maintenance or repair is over.")
	case log.State == api.RecordingConnecting:
		fmt.Fprintln(a.stderr, "Not recording yet: hostd is connecting.")
	case len(log.Lines) == 0:
		fmt.Fprintln(a.stderr, "Recording. Nothing has been seen yet.")
	}
	return err
}

func unlessDetached(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it is how a console is left
	}
	return err
}

// consoleScreen prints its greeting at the first write, which shows that the console is attached.
// The client makes an empty write if the machine is silent.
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
