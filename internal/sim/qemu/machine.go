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
	cut context.CancelFunc
	// commands are for QEMU's monitor.
	commands chan string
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
	s := &session{cut: cut, commands: make(chan string, maxCommands), alive: alive}
	m.last = s
	go func() {
		defer gone()
		defer cut()
		defer console.Close()
		if err := config.run(ctx, boot, s.commands, console); err != nil && ctx.Err() == nil {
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
	m.tell(`{"execute":"system_powerdown"}`)
	return nil
}

// Eject empties the CD drive of a running machine, so that it goes on to its disk if it restarts itself.
func (m *Machine) Eject() { m.tell(`{"execute":"eject","arguments":{"device":"cd","force":true}}`) }

// maxCommands is how many commands can wait for a QEMU that has yet to start.
const maxCommands = 16

func (m *Machine) tell(command string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.last.running() {
		select {
		case m.last.commands <- command:
		default:
		}
	}
}

func (c Config) run(ctx context.Context, boot machine.Boot, commands <-chan string, console *os.File) error {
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
	go relay(ctx, commands, qmp)
	return cmd.Wait()
}

// relay speaks QMP. None of the commands can be refused, so it reads no
// replies, and a write fails only once QEMU has gone.
func relay(ctx context.Context, commands <-chan string, qmp io.Writer) {
	fmt.Fprintln(qmp, `{"execute":"qmp_capabilities"}`)
	for {
		select {
		case command := <-commands:
			fmt.Fprintln(qmp, command)
		case <-ctx.Done():
			return
		}
	}
}
