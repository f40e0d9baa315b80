package images

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/erase"
)

func TestEraseFallsThroughUntilTheDiskIsBlank(t *testing.T) {
	const size = 20 * mib
	honest := func(d Device) error { return d.Zero(0, size) }
	idle := func(Device) error { return nil }
	for name, c := range map[string]struct {
		sanitize, format func(Device) error
		want             api.WipeMethod
		note             string
	}{
		"honest":       {honest, nil, api.WipeNVMeSanitize, ""},
		"unsupported":  {func(Device) error { return errors.ErrUnsupported }, honest, api.WipeNVMeFormat, ""},
		"refuses":      {func(Device) error { return errors.New("frozen") }, honest, api.WipeNVMeFormat, "nvme-sanitize: frozen"},
		"does nothing": {idle, idle, api.WipeOverwrite, "nvme-format: the drive claimed success, but 64 of 64"},
		"stops early":  {func(d Device) error { return d.Zero(0, size-4096) }, honest, api.WipeNVMeFormat, "1 of 64"},
		"misses a sector": {func(d Device) error {
			return errors.Join(d.Zero(0, 10*mib), d.Zero(10*mib+512, 10*mib-512))
		}, honest, api.WipeNVMeFormat, "still has data"},
		"leaves noise": {func(d Device) error {
			_, err := d.WriteAt(noise(9, size), 0)
			return err
		}, nil, api.WipeNVMeSanitize, ""},
	} {
		t.Run(name, func(t *testing.T) {
			path, settled := usedDisk(t, size), false
			device := spyDevice{openDisk(t, path, 512), func(int64, int64) (bool, error) {
				if !settled {
					return false, errors.New("sanitize in progress")
				}
				return true, nil
			}}
			w := &wiper{device: device, reader: device, drive: erase.Drive{
				Settle: func(context.Context, erase.Progress) error { settled = true; return nil },
				Methods: []erase.Method{
					{Name: api.WipeNVMeSanitize, Run: func(context.Context, erase.Progress) error { return c.sanitize(device) }},
					{Name: api.WipeNVMeFormat, Run: func(context.Context, erase.Progress) error { return c.format(device) }},
				},
			}}
			check(t, w.run(t.Context(), api.CleanFull))
			notes := strings.Join(w.result.Notes, "; ")
			if w.result.Method != c.want || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("got %+v, want %s and the note %q", w.result, c.want, c.note)
			}
			read := api.ReadBack{Extent: api.ReadBackWholeDisk, ZeroBytes: size, Markers: markerCount}
			if c.want == api.WipeOverwrite {
				read.Markers = 0
			}
			if w.result.ReadBack != read {
				t.Errorf("it says that it read back %+v, want %+v", w.result.ReadBack, read)
			}
			if !disk.IsZero(contents(t, path)) || w.progress.Done != w.progress.Total {
				t.Errorf("data survived, or progress ended at %+v", w.progress)
			}
		})
	}
}

func TestDriveThatRefusesWritesStillErasesItself(t *testing.T) {
	const size = 20 * mib
	for name, c := range map[string]struct {
		mode                       api.CleaningMode
		eraseFollows, lies, erased bool
		want                       api.WipeMethod
	}{
		"a full wipe":             {api.CleanFull, false, false, true, api.WipeNVMeSanitize},
		"its first part":          {api.CleanMetadata, true, false, true, api.WipeMetadata},
		"only a metadata wipe":    {api.CleanMetadata, false, false, false, api.WipeMetadata},
		"a lie":                   {api.CleanFull, false, true, false, api.WipeOverwrite},
		"a lie in the first part": {api.CleanMetadata, true, true, false, api.WipeMetadata},
	} {
		path := usedDisk(t, size)
		medium := openDisk(t, path, 512)
		device := spyDevice{medium, func(int64, int64) (bool, error) { return false, errors.New("write-protected") }}
		w := &wiper{device: device, reader: device, eraseFollows: c.eraseFollows, drive: erase.Drive{Methods: []erase.Method{{
			Name: api.WipeNVMeSanitize,
			Run: func(context.Context, erase.Progress) error {
				if c.lies {
					return nil
				}
				return medium.Zero(0, size)
			},
		}}}}
		err := w.run(t.Context(), c.mode)
		if (err == nil) != c.erased || disk.IsZero(contents(t, path)) != c.erased || w.result.Method != c.want || w.result.ReadBack.Markers != 0 {
			t.Errorf("%s: got %+v, %v", name, w.result, err)
		}
		if c.erased && (w.progress.Done != w.progress.Total || !strings.Contains(w.result.Notes[0], "write-protected")) {
			t.Errorf("%s: got %+v at %+v", name, w.result, w.progress)
		}
	}
}
