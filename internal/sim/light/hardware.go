package light

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// Faults is what is wrong with a machine. The zero value is a healthy one.
type Faults struct {
	// HangWrite and HangWipe hold that job at its next disk write, until the
	// fault is cleared, the job is stopped or the power is cut.
	HangWrite bool `json:"hangWrite,omitempty"`
	HangWipe  bool `json:"hangWipe,omitempty"`
	// DiskErrors fails every disk write with an I/O error.
	DiskErrors bool `json:"diskErrors,omitempty"`
	// FailingDisk is the serial number of a disk that tells the agent that it is failing.
	FailingDisk string `json:"failingDisk,omitempty"`
	// WrongMachine shows the agent another UUID, serial number and MACs than the BMC reports.
	WrongMachine bool `json:"wrongMachine,omitempty"`
	// WrongSled shows the agent other MACs only, as on the next sled of a chassis.
	WrongSled bool `json:"wrongSled,omitempty"`
	// NoNetworkBoot makes a network boot send nothing, as with a cable in the wrong port.
	NoNetworkBoot bool `json:"noNetworkBoot,omitempty"`
	// AgentNeverCalls stops a boot once its files are fetched, as with a kernel that has no driver for the NIC.
	AgentNeverCalls bool `json:"agentNeverCalls,omitempty"`
	// KexecRefused has Linux refuse to load any kernel, and KexecHangs has one that it has loaded never come up.
	KexecRefused bool `json:"kexecRefused,omitempty"`
	KexecHangs   bool `json:"kexecHangs,omitempty"`
	// HangOS holds the boot of the OS on the disk, until the fault is cleared or the power is cut.
	HangOS bool `json:"hangOS,omitempty"`
	// IgnorePowerButton makes the OS stay up when asked to shut down.
	IgnorePowerButton bool `json:"ignorePowerButton,omitempty"`

	BurnInFaults
}

// Faults returns the faults in force.
func (m *Machine) Faults() Faults { return load(m, &m.faults) }

// SetFaults replaces the faults in force.
func (m *Machine) SetFaults(f Faults) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults = f
	close(m.faultsChanged)
	m.faultsChanged = make(chan struct{})
}

// view is the machine and the console as one run of the agent sees them. The
// agent has no hooks for a simulator, so view learns a job's kind from the
// console and its context from the inspection with which every job starts.
type view struct {
	*agent.FileMachine
	hardware api.Inventory
	machine  *Machine

	mu     sync.Mutex
	job    agentapi.JobKind
	jobCtx context.Context
}

func (m *Machine) agentsView(boot machine.Boot) *view {
	hardware := m.hardware
	hardware.BootMode = cmp.Or(boot.Mode, hardware.BootMode)
	if hardware.SecureBoot = nil; hardware.BootMode != api.BootLegacy { // only UEFI has the variable
		hardware.SecureBoot = &boot.SecureBoot
	}
	return &view{FileMachine: agent.NewFileMachine(hardware, m.disks()), hardware: hardware, machine: m, jobCtx: context.Background()}
}

// now has the disks as they are, since a RAID controller adds and removes them under a running OS.
func (v *view) now() *agent.FileMachine { return agent.NewFileMachine(v.hardware, v.machine.disks()) }

// Write takes one line of the agent's log.
func (v *view) Write(p []byte) (int, error) {
	line := strings.TrimSuffix(string(p), "\n")
	v.machine.log("agent: " + line)
	if kind, ok := strings.CutSuffix(line, ": started"); ok && !strings.Contains(kind, " ") {
		v.mu.Lock()
		v.job = agentapi.JobKind(kind)
		v.mu.Unlock()
	}
	switch line {
	case string(agentapi.JobWrite) + ": done":
		v.machine.count(func(c *Counters) { c.ImagesWritten++ })
	case string(agentapi.JobWipe) + ": done":
		v.machine.count(func(c *Counters) { c.Wipes++ })
	}
	return len(p), nil
}

func (v *view) Inventory(ctx context.Context) (*api.Inventory, error) {
	v.mu.Lock()
	v.jobCtx = ctx
	v.mu.Unlock()
	inv, err := v.now().Inventory(ctx)
	faults := v.machine.Faults()
	if err == nil && faults.WrongMachine {
		inv.System.UUID = uuid.NewSHA1(uuid.NameSpaceOID, []byte(inv.System.UUID)).String()
		inv.System.Serial = "OTHER-" + inv.System.Serial
	}
	if err == nil && (faults.WrongMachine || faults.WrongSled) {
		for i, nic := range inv.NICs {
			inv.NICs[i].MAC = fmt.Sprintf("%02x%s", 0x0a+4*i, nic.MAC[2:]) // a machine's own begin with 02 and 06
		}
	}
	return inv, err
}

// Survey has every disk answer, with the wear that the machine's description gives it.
func (v *view) Survey(_ context.Context, inv *api.Inventory) {
	described, failing := v.machine.hardware.DiskHealth, v.machine.Faults().FailingDisk
	inv.DiskHealth = nil
	for _, disk := range inv.Disks {
		var d api.DiskHealth
		if i := slices.IndexFunc(described, func(d api.DiskHealth) bool { return d.Serial == disk.Serial }); i >= 0 {
			d = described[i]
		}
		d.Name, d.Serial, d.Source, d.Health = disk.Name, disk.Serial, api.InspectAgent, cmp.Or(d.Health, api.HealthOK)
		if failing != "" && failing == disk.Serial {
			d.Health, d.Problem = api.HealthCritical, "SMART predicts its failure"
		}
		inv.DiskHealth = append(inv.DiskHealth, d)
	}
}

// AwaitNeighbours does not wait, since the machine's description has them.
func (v *view) AwaitNeighbours(context.Context) {
	v.machine.log("agent: listening for LLDP neighbours")
}

func (v *view) SetBootEntry(entry agent.BootEntry) error {
	v.machine.mu.Lock()
	defer v.machine.mu.Unlock()
	v.machine.entries = append(v.machine.entries, entry)
	return nil
}

func (v *view) OpenDisk(d api.Disk) (images.Device, error) {
	device, err := v.now().OpenDisk(d)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return disk{Device: device, machine: v.machine, job: v.job, jobCtx: v.jobCtx}, nil
}

// disk counts the changes that one job makes, and applies the faults to them.
type disk struct {
	images.Device
	machine *Machine
	job     agentapi.JobKind
	jobCtx  context.Context
}

func (d disk) WriteAt(p []byte, offset int64) (int, error) {
	if err := d.applyFaults(); err != nil {
		return 0, err
	}
	n, err := d.Device.WriteAt(p, offset)
	d.machine.count(func(c *Counters) { c.DiskWrites++; c.BytesWritten += int64(n) })
	return n, err
}

func (d disk) Zero(offset, length int64) error {
	if err := d.applyFaults(); err != nil {
		return err
	}
	d.machine.count(func(c *Counters) { c.DiskWrites++; c.BytesZeroed += length })
	return d.Device.Zero(offset, length)
}

func (d disk) applyFaults() error {
	m := d.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for d.job == agentapi.JobWrite && m.faults.HangWrite || d.job == agentapi.JobWipe && m.faults.HangWipe {
		if err := d.jobCtx.Err(); err != nil {
			m.counters.WriteDroppedAt = time.Now()
			return err
		}
		changed := m.faultsChanged
		m.counters.HungWrites++
		m.mu.Unlock()
		select {
		case <-changed:
		case <-d.jobCtx.Done():
		}
		m.mu.Lock()
		m.counters.HungWrites--
	}
	if m.faults.DiskErrors {
		return syscall.EIO
	}
	return nil
}
