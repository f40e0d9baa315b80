//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/bench/daemon"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// processMachine stands behind a simulated BMC. Booting its CD starts the agent as a process.
type processMachine struct {
	hardware api.Inventory
	// written has the time at which an agent last finished a write, and peak the agents' most memory in MiB.
	written atomic.Pointer[time.Time]
	peak    atomic.Int64

	mu      sync.Mutex
	cut     context.CancelFunc
	running sync.WaitGroup
}

func (m *processMachine) Hardware() api.Inventory { return m.hardware }
func (m *processMachine) PressPowerButton() error { return m.PowerOff() }

func (m *processMachine) Power() api.Power {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut == nil {
		return api.PowerOff
	}
	return api.PowerOn
}

func (m *processMachine) PowerOff() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut != nil {
		m.cut()
		m.running.Wait()
		m.cut = nil
	}
	return nil
}

func (m *processMachine) PowerOn(boot machine.Boot) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut != nil {
		return nil
	}
	ctx, cut := context.WithCancel(context.Background())
	if m.cut = cut; boot.Device == drivers.DeviceCD {
		m.running.Go(func() {
			if err := m.bootAgent(ctx, boot.MediaURL); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "bench: the agent:", err)
			}
		})
	}
	return nil
}

func (m *processMachine) bootAgent(ctx context.Context, mediaURL string) error {
	var iso bytes.Buffer
	if err := get(ctx, mediaURL, &iso); err != nil {
		return err
	}
	boot, bootErr := images.ReadBootConfig(bytes.NewReader(iso.Bytes()))
	hardware, err := json.Marshal(m.hardware)
	if err := errors.Join(bootErr, err); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "-agent")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(boot, hardware...)), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var peak int64
	if _, err := fmt.Fscanln(out, &peak); err == nil {
		m.written.Store(new(time.Now()))
		m.peak.Store(max(peak, m.peak.Load()))
	}
	return cmd.Wait()
}

// runAgent runs the real agent on a machine whose only disk is the loop device.
// It reads the boot settings and then the hardware from stdin.
func runAgent(ctx context.Context) error {
	var boot agentapi.BootConfig
	var hardware api.Inventory
	stdin := json.NewDecoder(os.Stdin)
	if err := errors.Join(stdin.Decode(&boot), stdin.Decode(&hardware)); err != nil {
		return err
	}
	err := agent.Run(ctx, agent.Options{Boot: boot, Machine: loopMachine{hardware}})
	if errors.Is(err, agent.ErrBootOver) {
		return nil
	}
	return err
}

type loopMachine struct{ hardware api.Inventory }

func (m loopMachine) Inventory(context.Context) (*api.Inventory, error) {
	m.hardware.Source = api.InspectAgent
	return &m.hardware, nil
}

func (m loopMachine) OpenDisk(disk api.Disk) (images.Device, error) {
	return images.OpenDevice(disk.Name, 0)
}

func (loopMachine) Attach(context.Context, api.Disk) (api.Disk, func() error, error) {
	return api.Disk{}, nil, errors.ErrUnsupported
}

func (loopMachine) SetClock(now time.Time) (time.Time, error) { return now, nil }

// SetBootEntry is the agent's last act, once the image is durable. The line that it prints stops the clock.
func (m loopMachine) SetBootEntry(agent.BootEntry) error {
	peak, err := daemon.Memory(os.Getpid(), "VmHWM")
	if err == nil {
		_, err = fmt.Println(int64(peak))
	}
	return err
}
