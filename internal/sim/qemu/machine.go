package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// Machine is a QEMU guest. It has a process only while it is powered on, and
// that process ends with this one at the latest.
type Machine struct {
	machine.Files
	config Config

	mu   sync.Mutex
	last *session
}

// session lasts from a power-on until the power is cut or the guest turns it off.
type session struct {
	cut    context.CancelFunc
	button chan struct{}
	// alive ends once QEMU has gone.
	alive context.Context
}

func (s *session) running() bool { return s != nil && s.alive.Err() == nil }

// New returns a machine that is powered off.
func New(c Config) (*Machine, error) {
	c = c.withDefaults()
	if err := c.validate(); err != nil {
		return nil, err
	}
	if err := c.checkInstalled(); err != nil {
		return nil, err
	}
	if err := c.createFiles(); err != nil {
		return nil, fmt.Errorf("preparing a QEMU machine: %w", err)
	}
	return &Machine{Files: c.files(), config: c}, nil
}

// Hardware is what the BMC knows about the machine.
func (m *Machine) Hardware() api.Inventory {
	hw := m.config.Hardware
	hw.NICs, hw.Disks, hw.SecureBoot = slices.Clone(hw.NICs), slices.Clone(hw.Disks), new(m.config.SecureBoot)
	return hw
}

// Power reports whether the machine is running.
func (m *Machine) Power() api.Power {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last.running() {
		return api.PowerOn
	}
	return api.PowerOff
}

// PowerOn starts a boot, unless the machine is running. The override holds
// until the power goes off, so also when the guest restarts itself.
func (m *Machine) PowerOn(boot machine.Boot) error {
	config := m.config
	config.Hardware.BootMode = cmp.Or(boot.Mode, config.Hardware.BootMode)
	if err := config.checkMode(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last.running() {
		return nil
	}
	console, err := m.config.openConsole()
	if err != nil {
		return err
	}
	ctx, cut := context.WithCancel(context.Background())
	alive, gone := context.WithCancel(context.Background())
	s := &session{cut: cut, button: make(chan struct{}, 1), alive: alive}
	m.last = s
	go func() {
		defer gone()
		defer cut()
		defer console.Close()
		if err := config.run(ctx, boot, s.button, console); err != nil && ctx.Err() == nil {
			fmt.Fprintf(console, "\nhostsim: QEMU failed: %v\n", err)
		}
	}()
	return nil
}

// PowerOff kills QEMU and waits until it has gone.
func (m *Machine) PowerOff() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last != nil {
		m.last.cut()
		<-m.last.alive.Done()
	}
	return nil
}

// PressPowerButton raises the ACPI event, which a guest is free to ignore.
func (m *Machine) PressPowerButton() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last.running() {
		select {
		case m.last.button <- struct{}{}:
		default: // It is being pressed already.
		}
	}
	return nil
}

func (c Config) run(ctx context.Context, boot machine.Boot, button <-chan struct{}, console *os.File) error {
	if boot.Device == drivers.DeviceCD {
		defer os.Remove(c.mediaPath())
		err := errors.New("the drive is empty")
		if boot.MediaURL != "" {
			err = fetchMedia(ctx, boot.MediaURL, c.mediaPath())
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			// Real firmware goes on to its next boot entry too.
			fmt.Fprintf(console, "\nhostsim: cannot boot from the virtual CD: %v\n", err)
			boot.Device = drivers.DeviceDisk
		}
	}

	// The kernel kills QEMU when the thread that started it ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, c.board().program, c.args(boot.Device)...)
	cmd.SysProcAttr = dieWithParent()
	cmd.Stderr = console
	qmp, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go relayButton(ctx, button, qmp)
	return cmd.Wait()
}

// relayButton speaks QMP. Neither command can be refused, so it reads no
// replies, and a write fails only once QEMU has gone.
func relayButton(ctx context.Context, button <-chan struct{}, qmp io.Writer) {
	fmt.Fprintln(qmp, `{"execute":"qmp_capabilities"}`)
	for {
		select {
		case <-button:
			fmt.Fprintln(qmp, `{"execute":"system_powerdown"}`)
		case <-ctx.Done():
			return
		}
	}
}
