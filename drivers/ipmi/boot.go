package ipmi

import (
	"cmp"
	"context"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Parameters of Set System Boot Options, and their bits.
const (
	paramClearing = 3
	noTimer       = 0x08

	paramFlags     = 5
	flagValid      = 0x80
	flagPersistent = 0x40
	flagEFI        = 0x20

	supermicroUEFIDisk = 0x24
)

var selectors = map[drivers.Device]byte{drivers.DeviceNetwork: 0x04, drivers.DeviceDisk: 0x08, drivers.DeviceCD: 0x14, drivers.DeviceSetup: 0x18}

// onceLasts keeps a one-time boot that was never used from surprising a much later power-on.
const onceLasts = 10 * time.Minute

// bootRequest is the last override that was set.
type bootRequest struct {
	drivers.Boot
	at time.Time
}

// SetBoot does not read the flags back: BMCs echo them, whatever they will do.
func (m *machine) SetBoot(ctx context.Context, boot drivers.Boot) error {
	if selectors[boot.Device] == 0 {
		return api.Errorf(api.CodeUnsupported, "IPMI cannot boot from %q", boot.Device)
	}
	m.boot.Store(nil)
	return m.with(ctx, func(s *session) error {
		err := s.setBoot(ctx, boot)
		if err == nil {
			m.boot.Store(&bootRequest{boot, time.Now()})
		}
		return err
	})
}

func (s *session) setBoot(ctx context.Context, boot drivers.Boot) error {
	flags, selector := byte(flagValid), selectors[boot.Device]
	if boot.Persistent {
		flags |= flagPersistent
	}
	// Without the bit, some machines change to legacy BIOS.
	if cmp.Or(boot.Mode, api.BootUEFI) == api.BootUEFI {
		flags |= flagEFI
	}
	if flags&flagEFI != 0 && boot.Device == drivers.DeviceDisk {
		c, err := s.controller(ctx)
		if optional(err) != nil {
			return err
		}
		if c.supermicro() {
			selector = supermicroUEFIDisk
		}
	}
	// OpenBMC refuses to stop the timer that clears the flags.
	if _, err := s.call(ctx, types.CommandSetSystemBootOptions, 0, paramClearing, noTimer); optional(err) != nil {
		return err
	}
	_, err := s.call(ctx, types.CommandSetSystemBootOptions, 0, paramFlags, flags, selector, 0, 0, 0)
	return err
}
