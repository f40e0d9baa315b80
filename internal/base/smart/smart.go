package smart

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/nvme"
)

var le, be = binary.LittleEndian, binary.BigEndian

// nvmeWarnings are the bits of the log's critical warning, from the lowest. Heat passes, so it is no failure.
var nvmeWarnings = []struct{ health, problem string }{
	{api.HealthCritical, "its spare blocks are running out"},
	{api.HealthWarning, "its temperature is out of range"},
	{api.HealthCritical, "its reliability is degraded"},
	{api.HealthCritical, "it has become read-only"},
	{api.HealthCritical, "its power-loss protection has failed"},
}

// NVMe reads a controller's SMART log.
func NVMe(admin nvme.Queue) (api.DiskHealth, error) {
	const opGetLog, logSMART, everyNamespace = 0x02, 0x02, 0xffffffff
	log := make([]byte, 512)
	// The timeout is long, since Linux resets a controller whose command runs out of time.
	err := admin(nvme.Command{Opcode: opGetLog, Namespace: everyNamespace, CDW10: uint32(len(log)/4-1)<<16 | logSMART, Data: log, Timeout: nvme.Timeout})
	if err != nil {
		return api.DiskHealth{}, err
	}
	d := api.DiskHealth{Health: api.HealthOK, WearPercent: new(int(log[5])), PowerOnHours: int64(le.Uint32(log[128:])), MediaErrors: int64(le.Uint32(log[160:]))}
	for bit, warning := range nvmeWarnings {
		if log[0]&(1<<bit) != 0 {
			note(&d, warning.health, warning.problem)
		}
	}
	return withWear(d), nil
}

func note(d *api.DiskHealth, health, problem string) {
	if d.Health != api.HealthCritical {
		d.Health = health
	}
	d.Problem = strings.TrimPrefix(d.Problem+"; "+problem, "; ")
}

// withWear only warns, since a drive may well outlast its rated life.
func withWear(d api.DiskHealth) api.DiskHealth {
	if d.WearPercent != nil && *d.WearPercent >= 100 {
		note(&d, api.HealthWarning, "its rated life is used up")
	}
	return d
}

// Device carries out a SCSI command that fills data. It returns the sense data, which is empty if the command just succeeded.
type Device func(command, data []byte) (sense []byte, err error)

func (dev Device) read(command []byte, size int) ([]byte, error) {
	data := make([]byte, size)
	sense, err := dev(command, data)
	if err == nil && len(sense) > 0 {
		err = fmt.Errorf("the drive refused with the sense data %x", sense)
	}
	return data, err
}

// ataSMART is an ATA PASS-THROUGH (16) of a SMART command.
func ataSMART(protocol, flags, feature, sectors byte) []byte {
	return []byte{0x85, protocol << 1, flags, 0, feature, 0, sectors, 0, 0, 0, 0x4f, 0, 0xc2, 0, 0xb0, 0}
}

// ATA reads a SATA drive's own verdict and its attributes.
func ATA(dev Device, rotational bool) (d api.DiskHealth, _ error) {
	const nonData, dataIn, returnRegisters, readSectors, returnStatus, readData = 3, 4, 0x20, 0x0e, 0xda, 0xd0
	sense, err := dev(ataSMART(nonData, returnRegisters, returnStatus, 0), nil)
	if err != nil {
		return d, err
	}
	switch ataVerdict(sense) {
	case 0xc24f:
		d.Health = api.HealthOK
	case 0x2cf4:
		note(&d, api.HealthCritical, "SMART predicts its failure")
	}
	table, err := dev.read(ataSMART(dataIn, readSectors, readData, 1), 512)
	if err != nil && d.Health == "" {
		return d, err
	}
	for attribute := range slices.Chunk(table[2:2+30*12], 12) {
		switch id, value, raw := attribute[0], int(attribute[3]), attribute[5:]; id {
		case 5, 197: // reallocated and pending sectors
			d.MediaErrors += int64(le.Uint16(raw))
		case 9:
			d.PowerOnHours = int64(le.Uint32(raw) & 0xffffff) // some drives keep minutes above that
		case 177, 202, 231, 233: // the makers' attributes that count an SSD's life down from 100
			if !rotational && value >= 1 && value <= 100 && (d.WearPercent == nil || 100-value > *d.WearPercent) {
				d.WearPercent = new(100 - value)
			}
		}
	}
	return d, nil
}

// ataVerdict returns the drive's LBA high and mid registers from sense data of either format, or zero if the command failed.
func ataVerdict(sense []byte) uint16 {
	const failed = 1
	switch {
	case len(sense) >= 22 && sense[0]&0x7f == 0x72 && sense[8] == 9 && sense[21]&failed == 0:
		return uint16(sense[19])<<8 | uint16(sense[17])
	case len(sense) >= 14 && sense[0]&0x7f == 0x70 && be.Uint16(sense[12:]) == 0x001d && sense[4]&failed == 0:
		return le.Uint16(sense[10:])
	}
	return 0
}

// SCSI reads a SAS drive's log pages of informational exceptions and of solid-state media.
func SCSI(dev Device) (api.DiskHealth, error) {
	const exceptions, solidState, failurePredicted, warning = 0x2f, 0x11, 0x5d, 0x0b
	value, err := dev.logParameter(exceptions, 0)
	if err != nil {
		return api.DiskHealth{}, err
	}
	d := api.DiskHealth{Health: api.HealthOK}
	switch code := fmt.Sprintf(", with the code %02x/%02x", value[0], value[1]); {
	case value[0] == failurePredicted && value[1] != 0xff: // that one is a test
		note(&d, api.HealthCritical, "it predicts its failure"+code)
	case value[0] == warning:
		note(&d, api.HealthWarning, "it gives a warning"+code)
	}
	if value, err := dev.logParameter(solidState, 1); err == nil && len(value) >= 4 {
		d.WearPercent = new(int(value[3]))
	}
	return withWear(d), nil
}

// logParameter returns the first parameter of a log page, if it has the code. It is at least two bytes long.
func (dev Device) logParameter(page byte, code uint16) ([]byte, error) {
	const opLogSense, cumulative, size = 0x4d, 0x40, 252
	data, err := dev.read([]byte{opLogSense, 0, cumulative | page, 0, 0, 0, 0, 0, size, 0}, size)
	if err != nil || data[0]&0x3f != page || be.Uint16(data[4:]) != code || data[7] < 2 {
		return nil, cmp.Or(err, errors.New("the drive keeps no such log"))
	}
	return data[8:min(8+int(data[7]), size)], nil
}
