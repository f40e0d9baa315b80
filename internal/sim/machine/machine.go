package machine

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Boot is what the firmware is told at power-on.
type Boot struct {
	Device drivers.Device
	Mode   api.BootMode
	// SecureBoot is what the BIOS is set to. A QEMU machine keeps to what it was made with.
	SecureBoot bool
	// MediaURL is the ISO in the virtual CD drive, if there is one, or that of an HTTP boot.
	MediaURL string
}

// Machine is a server without its BMC. Its methods are safe for concurrent use.
type Machine interface {
	// Hardware is what the BMC knows about the machine.
	Hardware() api.Inventory
	// Power reports whether the machine is running.
	Power() api.Power
	// PowerOn starts a boot and returns without waiting for it.
	PowerOn(boot Boot) error
	// PowerOff cuts the power. Once it returns, nothing writes to the disks.
	PowerOff() error
	// PressPowerButton asks the OS to shut down.
	PressPowerButton() error
}

// Ejecter is a Machine that holds its media while it runs, and has to be told when that is taken out.
type Ejecter interface{ Eject() }
