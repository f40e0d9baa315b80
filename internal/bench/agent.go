//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// agentSetup is what the agent's process reads on stdin.
type agentSetup struct {
	// Boot stays as JSON, since a token is not printed.
	Boot     json.RawMessage
	Hardware api.Inventory
}

// runAgent runs the real agent on a machine whose only disk is the loop device.
func runAgent(ctx context.Context) error {
	var setup agentSetup
	var boot agentapi.BootConfig
	if err := json.NewDecoder(os.Stdin).Decode(&setup); err != nil {
		return err
	}
	if err := json.Unmarshal(setup.Boot, &boot); err != nil {
		return err
	}
	err := agent.Run(ctx, agent.Options{Boot: boot, Machine: loopMachine{setup.Hardware}})
	if errors.Is(err, agent.ErrBootOver) {
		return nil
	}
	return err
}

type loopMachine struct{ hardware api.Inventory }

func (m loopMachine) Inventory(context.Context) (*api.Inventory, error) {
	inventory := m.hardware
	inventory.Source = api.InspectAgent
	return &inventory, nil
}

func (m loopMachine) OpenDisk(disk api.Disk) (images.Device, error) {
	return images.OpenDevice(disk.Name, 0)
}

// SetBootEntry is the agent's last act, once the image is durable. The line that it prints stops the clock.
func (m loopMachine) SetBootEntry(agent.BootEntry) error {
	peak, err := peakMemory(os.Getpid())
	if err == nil {
		_, err = fmt.Println(peak)
	}
	return err
}

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}
