package light

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// Config describes a machine.
type Config struct {
	// Dir holds the disks and the console. They last from one run to the next.
	Dir      string
	Hardware api.Inventory
	// RAID, if set, gives the machine more disks, which can change while it runs.
	RAID *raid.Controller
	// BootURL is where a network boot asks for /ipxe/MAC.
	BootURL string
}

// Counters says what a machine has been through.
type Counters struct {
	// Boots counts every start. AgentBoots and DiskBoots say where they led.
	Boots      int `json:"boots"`
	AgentBoots int `json:"agentBoots"`
	DiskBoots  int `json:"diskBoots"`
	// Kexecs counts the kernels that an agent started, which takes no boot.
	Kexecs int `json:"kexecs"`
	// LiveBoots led to a system other than the agent, and SetupBoots to the firmware's set-up.
	LiveBoots  int `json:"liveBoots"`
	SetupBoots int `json:"setupBoots"`
	// DiskWrites counts writes and zeroings. BytesWritten leaves out the latter.
	DiskWrites   int   `json:"diskWrites"`
	BytesWritten int64 `json:"bytesWritten"`
	BytesZeroed  int64 `json:"bytesZeroed"`
	// ImagesWritten and Wipes count the agent's jobs that succeeded.
	ImagesWritten int `json:"imagesWritten"`
	Wipes         int `json:"wipes"`
	// HungWrites is how many disk writes a fault holds at the moment.
	HungWrites int `json:"hungWrites"`
	// WriteDroppedAt is when the job of a held write was last stopped.
	WriteDroppedAt time.Time `json:"writeDroppedAt,omitzero"`
}

// Machine is a machine.Machine. It has a goroutine only while it boots, runs the agent or phones home.
type Machine struct {
	machine.Files
	hardware api.Inventory
	raid     *raid.Controller

	// switching orders PowerOn and PowerOff.
	switching sync.Mutex
	running   sync.WaitGroup

	mu            sync.Mutex
	cutPower      context.CancelFunc // nil while off
	bootURL       string
	counters      Counters
	instance      string // the last one whose first boot the OS ran
	entries       []agent.BootEntry
	faults        Faults
	faultsChanged chan struct{}
}

// New returns a machine that is powered off, and makes its disks if need be.
func New(c Config) (*Machine, error) {
	files := machine.Files{Dir: c.Dir, Disks: c.Hardware.Disks}
	m := &Machine{Files: files, hardware: c.Hardware, raid: c.RAID, bootURL: c.BootURL, faultsChanged: make(chan struct{})}
	return m, files.CreateDisks()
}

// disks lists what an OS sees now: the plain disks, and then the RAID controller's.
func (m *Machine) disks() (disks []agent.FileDisk) {
	for i, path := range m.DiskPaths() {
		disks = append(disks, agent.FileDisk{Disk: m.Disks[i], Path: path})
	}
	if m.raid == nil {
		return disks
	}
	for _, d := range m.raid.Disks() {
		const letters = 26
		if d.Name = fmt.Sprintf("/dev/sd%c", 'a'+len(disks)); len(disks) >= letters {
			d.Name = fmt.Sprintf("/dev/sda%c", 'a'+len(disks)-letters)
		}
		disks = append(disks, agent.FileDisk{Disk: d.Disk, Path: d.File})
	}
	return disks
}

// Hardware is what the BMC knows about the machine.
func (m *Machine) Hardware() api.Inventory { return m.hardware }

// SetBootURL sets where later network boots ask for /ipxe/MAC.
func (m *Machine) SetBootURL(url string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bootURL = url
}

// Counters returns the counters as they are now.
func (m *Machine) Counters() Counters { return load(m, &m.counters) }

// load reads a field that m.mu guards.
func load[T any](m *Machine, field *T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return *field
}

func (m *Machine) count(change func(*Counters)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.counters)
}

// BootEntries returns every UEFI boot entry that an agent set, oldest first.
func (m *Machine) BootEntries() []agent.BootEntry { return slices.Clone(load(m, &m.entries)) }

// Power reports whether the machine is running.
func (m *Machine) Power() api.Power {
	if load(m, &m.cutPower) == nil {
		return api.PowerOff
	}
	return api.PowerOn
}

// PowerOn starts a boot, unless the machine is running. A boot that fails
// leaves the machine on and idle, with the cause on its console.
func (m *Machine) PowerOn(boot machine.Boot) error {
	m.switching.Lock()
	defer m.switching.Unlock()
	if m.Power() == api.PowerOn {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background()) //nolint:gosec // PowerOff calls it
	m.mu.Lock()
	m.cutPower = cancel
	m.counters.Boots++
	bootURL := m.bootURL
	m.mu.Unlock()
	m.start(ctx, boot, bootURL)
	return nil
}

// PowerOff cuts the power. The machine reads as off only once nothing writes.
func (m *Machine) PowerOff() error {
	m.switching.Lock()
	defer m.switching.Unlock()
	cut := load(m, &m.cutPower)
	if cut == nil {
		return nil
	}
	cut()
	m.running.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutPower = nil
	return nil
}

// PressPowerButton shuts the machine down at once.
func (m *Machine) PressPowerButton() error {
	if m.Faults().IgnorePowerButton {
		return nil
	}
	return m.PowerOff()
}

// log appends to the console. Losing a line does no harm.
func (m *Machine) log(line string) {
	f, err := os.OpenFile(m.ConsolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, _ = f.WriteString(line + "\n")
		_ = f.Close()
	}
}
