package bmc

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// These bound the parts of a reading, as JSON. Together they fit in one value of any store.
const (
	maxBIOSBytes = 1 << 20
	maxListBytes = 128 << 10
)

// Read reads the areas that drift.Areas lists. It makes a call for each, so that other work on the BMC gets its turn.
// An area that the driver lacks, that the BMC refuses or that needs the machine on goes in Unread. Any other failure is the error.
func (c Conn) Read(ctx context.Context, areas ...api.Area) (*record.Reading, error) {
	return collect(areas, func(area api.Area, r *record.Reading) error { return c.readArea(ctx, area, r) })
}

// ReadPolitely is Read for a person's request, with one call of Politely for each area.
func (c Conn) ReadPolitely(ctx context.Context, check func(*record.Host) error, areas ...api.Area) (*record.Reading, error) {
	return collect(areas, func(area api.Area, r *record.Reading) error {
		return c.Politely(ctx, check, func(ctx context.Context, c Conn) error { return c.readArea(ctx, area, r) })
	})
}

func collect(areas []api.Area, read func(api.Area, *record.Reading) error) (*record.Reading, error) {
	r := &record.Reading{At: database.Now()}
	for _, area := range areas {
		switch failure := api.AsError(read(area, r)); {
		case failure == nil:
		case failure.Code == api.CodeUnsupported, failure.Code == api.CodeBMCRefused, failure.Code == api.CodeNeedsPower, failure.Code == api.CodeTooLarge:
			if r.Unread == nil {
				r.Unread = map[api.Area]*api.Error{}
			}
			if r.Unread[area] = failure; failure.Code == api.CodeUnsupported && !failure.FromBMC {
				failure.Message = "the host's driver has no way to read it"
			}
		default:
			return nil, failure
		}
	}
	return r, nil
}

func (c Conn) readArea(ctx context.Context, area api.Area, r *record.Reading) (err error) {
	switch area {
	case api.AreaFirmware:
		r.Firmware, err = readList(ctx, c, drivers.FirmwareReader.Firmware, maxListBytes)
	case api.AreaRAID:
		r.Controllers, err = readList(ctx, c, drivers.RAIDReader.Controllers, maxListBytes)
	case api.AreaBIOS:
		r.BIOS, err = readList(ctx, c, drivers.BIOSReader.BIOS, maxBIOSBytes)
		for i, a := range r.BIOS {
			if a.Type == api.AttributeSecret { // in case a driver has not left them out
				r.BIOS[i].Value, r.BIOS[i].Pending = "", nil
			}
		}
	case api.AreaSecureBoot:
		var state api.SecureBoot
		if state, err = ask(ctx, c, drivers.SecureBootSwitch.SecureBoot); err == nil {
			r.SecureBoot = &state
		}
	}
	return err
}

// readList returns nil only with an error, since in a reading nil means not read.
func readList[Reader, Item any](ctx context.Context, c Conn, read func(Reader, context.Context) ([]Item, error), limit int) ([]Item, error) {
	items, err := ask(ctx, c, read)
	if err != nil {
		return nil, err
	}
	if len(record.JSON(items)) > limit {
		return nil, api.Errorf(api.CodeTooLarge, "the BMC's answer is over the limit of %d KiB", limit>>10)
	}
	return append([]Item{}, items...), nil
}
