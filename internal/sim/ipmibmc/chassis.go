package ipmibmc

import (
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// Chassis controls.
const (
	powerOff, powerOn, powerCycle, hardReset, softOff = 0, 1, 2, 3, 5
)

// Boot options, and their bits.
const (
	paramClearing, paramAcknowledge, paramFlags = 3, 4, 5

	noTimer                            = 0x08
	flagValid, flagPersistent, flagEFI = 0x80, 0x40, 0x20
)

var devices = map[byte]drivers.Device{0x04: drivers.DeviceNetwork, 0x08: drivers.DeviceDisk, 0x14: drivers.DeviceCD, 0x18: drivers.DeviceSetup}

// bootOptions is what was last written.
type bootOptions struct {
	flags    [5]byte
	clearing byte
	// setAt is zero once a power command has followed the flags.
	setAt time.Time
}

func (s *Server) status([]byte) ([]byte, types.CompletionCode) {
	power := s.BMC.Power()
	if s.staleReads > 0 {
		s.staleReads, power = s.staleReads-1, s.stalePower
	}
	if power == api.PowerOn {
		return []byte{1, 0, 0}, done
	}
	return []byte{0, 0, 0}, done
}

func (s *Server) control(request []byte) ([]byte, types.CompletionCode) {
	if s.has(LostPowerCommand) && s.lostCommand.comes() {
		return nil, done
	}
	control, was := request[0], s.BMC.Power()
	if s.has(StrictPower) && (control == powerOn) == (was == api.PowerOn) {
		return nil, notNow
	}
	if !s.boot.setAt.IsZero() && s.boot.clearing&noTimer == 0 && time.Since(s.boot.setAt) > s.BootTimer {
		s.forgetBoot()
	}
	s.boot.setAt = time.Time{}

	var err error
	switch control {
	case powerOff:
		if err = s.BMC.Command(api.PowerOff); s.has(ForgetsBoot) {
			s.forgetBoot()
		}
	case powerOn:
		err = s.BMC.Command(api.PowerOn)
	case powerCycle, hardReset:
		if err = s.BMC.Command(api.PowerOff); err == nil && was == api.PowerOn {
			err = s.BMC.Command(api.PowerOn)
		}
	case softOff:
		err = s.BMC.PressPowerButton()
	default:
		return nil, badField
	}
	if err != nil {
		return nil, failed
	}
	if s.has(StalePower) {
		s.staleReads, s.stalePower = 2, was
	}
	return nil, done
}

func (s *Server) forgetBoot() {
	s.BMC.SetOverride(bmc.Override{Mode: s.BMC.Override().Mode, Span: bmc.Disabled})
}

func (s *Server) setBootOption(request []byte) ([]byte, types.CompletionCode) {
	switch param, value := request[0]&0x7f, request[1:]; {
	case param == paramClearing && !s.has(FixedBootTimer):
		s.boot.clearing = value[0]
	case param == paramAcknowledge:
	case param != paramFlags:
		return nil, noParameter
	case len(value) != len(s.boot.flags):
		return nil, badLength
	default:
		s.boot.flags, s.boot.setAt = [5]byte(value), time.Now()
		s.BMC.SetOverride(s.override(value[0], value[1]&0x3c))
	}
	return nil, done
}

func (s *Server) override(flags, selector byte) bmc.Override {
	o := bmc.Override{Device: devices[selector], Mode: api.BootLegacy, Span: bmc.Once}
	if flags&flagEFI != 0 {
		o.Mode = api.BootUEFI
	}
	if s.has(Supermicro) && o.Mode == api.BootUEFI {
		switch selector {
		case 0x24:
			o.Device = drivers.DeviceDisk
		case 0x08: // a legacy disk, which UEFI does not find
			o.Device = drivers.DeviceNetwork
		}
	}
	switch {
	case flags&flagValid == 0 || o.Device == "":
		o.Device, o.Span = "", bmc.Disabled
	case flags&flagPersistent != 0:
		o.Span = bmc.Continuous
	}
	return o
}

// bootOption echoes what was written, whatever the machine will do.
func (s *Server) bootOption(request []byte) ([]byte, types.CompletionCode) {
	const version = 1
	switch param := request[0] & 0x7f; param {
	case paramClearing:
		return []byte{version, param, s.boot.clearing}, done
	case paramFlags:
		return append([]byte{version, param}, s.boot.flags[:]...), done
	}
	return nil, noParameter
}
