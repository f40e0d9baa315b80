package ipmi

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// attach types keys, which the simulator echoes, and returns once they are on the screen.
func attach(ctx context.Context, t *testing.T, m *machine, keys string) (screen io.Reader, ended <-chan error) {
	t.Helper()
	screen, w, err := os.Pipe()
	expect.NoError(t, err)
	t.Cleanup(func() { _ = screen.(io.Closer).Close() })
	done := make(chan error, 1)
	go func() {
		defer w.Close()
		done <- m.Console(ctx, strings.NewReader(keys), w)
	}()
	shown := make([]byte, len(keys))
	if _, err := io.ReadFull(screen, shown); err != nil {
		t.Fatalf("the console ended with %v after %q", <-done, shown)
	}
	expect.Equal(t, "the screen", string(shown), keys)
	return screen, done
}

func TestConsole(t *testing.T) {
	t.Parallel()
	h := host(t)
	m := connect(t, h)
	ctx, detach := context.WithCancel(t.Context())
	defer detach()
	var keys strings.Builder
	for i := range 300 { // enough for the packet numbers to wrap
		fmt.Fprintf(&keys, "%d\x00\xff\r", i)
	}
	screen, ended := attach(ctx, t, m, keys.String())

	expect.Code(t, m.Console(ctx, strings.NewReader(""), io.Discard), api.CodeInUse, "in use")
	expect.NoError(t, m.SetPower(ctx, api.PowerOn))
	_, err := screen.Read(make([]byte, 1)) // the firmware's words, after the end of the keys
	expect.NoError(t, err)
	detach()
	expect.NoError(t, <-ended)
	noSessionLeft(t, h)
}

func TestConsoleShowsRepeatedPacketsOnce(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.Forwarded)
	var repeated atomic.Bool
	address := relay(t, h, func(datagram []byte) [][]byte {
		if types.PayloadType(datagram[5]&0x3f) == types.PayloadTypeSOL {
			repeated.Store(true)
			return [][]byte{datagram, datagram}
		}
		return [][]byte{datagram}
	})
	ctx, detach := context.WithCancel(t.Context())
	_, ended := attach(ctx, t, open(t, quick, address, h.Login()), strings.Repeat("0123456789abcde", 40))
	detach()
	expect.NoError(t, <-ended)
	expect.Equal(t, "the console went through the forwarded port", repeated.Load(), true)
}

func TestConsoleOnAnotherPort(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.ConsolePort)
	ctx, detach := context.WithCancel(t.Context())
	_, ended := attach(ctx, t, connect(t, h), "hello")
	detach()
	expect.NoError(t, <-ended)
	noSessionLeft(t, h)

	for port, own := range map[uint16]bool{0: true, 6230: true, 0x5618: true, 623: true, 0x6f02: true, 664: false} {
		expect.Equal(t, fmt.Sprint(port), address{port: "6230"}.isOwnPort(port), own)
	}
}

func TestConsoleEndsWhenTheBMCDies(t *testing.T) {
	t.Parallel()
	h := host(t)
	_, ended := attach(t.Context(), t, open(t, hasty, h.IPMI, h.Login()), "x")
	expect.NoError(t, h.SetFaults(sim.Faults{BMC: sim.BMCFaults{Dead: true}}))
	expect.Code(t, <-ended, api.CodeBMCUnreachable, "session was lost")
}
