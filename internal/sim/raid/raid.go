package raid

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/atomicfile"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

const (
	mib = 1 << 20
	// metadataBytes is what the controller keeps of each drive for itself.
	metadataBytes = 2 * mib
	minDriveBytes = 4 * mib
	maxDrives     = 24
)

// Config describes a controller.
type Config struct {
	// Dir is its own folder, which lasts from one run to the next.
	Dir    string
	Vendor string
	Kind   Kind
	// Serial is the machine's.
	Serial string
	// Drives holds each drive's size. The default is four of 8 GiB, or two where there are only two bays.
	Drives []int64
}

// Use says what a drive that is in no volume is for. A free one has none.
type Use string

// The uses.
const (
	Direct  Use = "direct"
	Foreign Use = "foreign"
	Spare   Use = "spare"
)

// Drive is a physical drive.
type Drive struct {
	ID        string `json:"id"`
	Serial    string `json:"serial"`
	SizeBytes int64  `json:"sizeBytes"`
	Use       Use    `json:"use,omitempty"`
	File      string `json:"file"`
}

// Spec asks for a volume. Its drives count from 0, and with no size it takes their largest free space.
type Spec struct {
	Name      string        `json:"name,omitempty"`
	Level     api.RAIDLevel `json:"level"`
	Drives    []int         `json:"drives"`
	SizeBytes int64         `json:"sizeBytes,omitempty"`
}

// Volume is a volume that has been made. A later one can have its Number and ID, but not its WWN.
type Volume struct {
	Spec
	Number int    `json:"number"`
	ID     string `json:"id"`
	WWN    string `json:"wwn"`
	File   string `json:"file"`
	// Offset is where it starts on each of its drives.
	Offset int64 `json:"offset"`
}

// State is a controller's configuration.
type State struct {
	Drives  []Drive  `json:"drives"`
	Volumes []Volume `json:"volumes"`
}

// VolumeOf returns the first volume that a drive is in, or nil.
func (s State) VolumeOf(drive int) *Volume {
	if i := slices.IndexFunc(s.Volumes, func(v Volume) bool { return slices.Contains(v.Drives, drive) }); i >= 0 {
		return &s.Volumes[i]
	}
	return nil
}

func (s State) clone() State { return State{slices.Clone(s.Drives), slices.Clone(s.Volumes)} }

// Controller is safe for concurrent use.
type Controller struct {
	*Card
	config Config

	mu    sync.Mutex
	state State
}

// New makes a controller's drives, or finds them and its volumes as an earlier run left them.
func New(config Config) (*Controller, error) {
	card := cards[config.Vendor][config.Kind]
	if card == nil {
		return nil, api.Errorf(api.CodeInvalid, "with this profile the RAID controller is one of %v, not %q", Kinds(config.Vendor), config.Kind)
	}
	if len(config.Drives) == 0 {
		config.Drives = slices.Repeat([]int64{8 << 30}, cmp.Or(card.Bays, 4))
	}
	switch n := len(config.Drives); {
	case card.Bays != 0 && n != card.Bays:
		return nil, api.Errorf(api.CodeInvalid, "the %s has %d drives, not %d", card.Model, card.Bays, n)
	case n > maxDrives:
		return nil, api.Errorf(api.CodeInvalid, "a RAID controller has at most %d drives", maxDrives)
	case slices.ContainsFunc(config.Drives, func(size int64) bool { return size < minDriveBytes || size%mib != 0 }):
		return nil, api.Errorf(api.CodeInvalid, "a RAID controller's drive has at least 4 MiB, in whole MiB")
	}
	c, files := &Controller{Card: card, config: config}, machine.Files{Dir: config.Dir}
	for _, size := range config.Drives {
		files.Disks = append(files.Disks, api.Disk{SizeBytes: size})
	}
	for i, file := range files.DiskPaths() {
		c.state.Drives = append(c.state.Drives, Drive{
			ID: fmt.Sprintf(card.DriveID, i), Serial: fmt.Sprintf("%s-R%d", config.Serial, i), SizeBytes: config.Drives[i], File: file,
		})
	}
	if err := files.CreateDisks(); err != nil {
		return nil, err
	}
	if err := c.load(); err != nil || !card.Fixed || len(c.state.Volumes) > 0 {
		return c, err
	}
	_, err := c.Create(Spec{Level: api.RAID1, Drives: []int{0, 1}})
	return c, err
}

func (c *Controller) statePath() string { return filepath.Join(c.config.Dir, "state.json") }

func (c *Controller) load() error {
	data, err := os.ReadFile(c.statePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var kept State
	if err = cmp.Or(err, json.Unmarshal(data, &kept)); err != nil {
		return fmt.Errorf("reading %s: %w", c.statePath(), err)
	}
	if !slices.EqualFunc(kept.Drives, c.state.Drives, func(a, b Drive) bool { return a.ID == b.ID && a.File == b.File }) {
		return fmt.Errorf("%s is that of another RAID controller; ask for the same, or use another folder", c.statePath())
	}
	c.state = kept
	return nil
}

// change runs edit under the lock, and stores what it leaves.
func (c *Controller) change(edit func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := edit()
	data, _ := json.Marshal(c.state) // it has only strings and numbers
	return errors.Join(err, atomicfile.Write(c.statePath(), data))
}

// State returns the configuration. The file of a drive that is in a volume may be behind; see Flush.
func (c *Controller) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.clone()
}

// Flush is State, once every drive's file has the bytes that the drive would hold.
func (c *Controller) Flush() (State, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	for _, v := range c.state.Volumes {
		err = errors.Join(err, c.scatter(v))
	}
	return c.state.clone(), err
}

// IsDirect reports whether the OS sees a drive as a disk of its own.
func (c *Card) IsDirect(s State, drive int) bool {
	use := s.Drives[drive].Use
	return use == Direct || c.PassesThrough && use == "" && s.VolumeOf(drive) == nil
}

// Place returns a volume's size and offset, or why the controller refuses it. Volumes can
// share drives if they have the same ones and the same level.
func (c *Card) Place(s State, spec Spec) (Volume, error) {
	parts := int64(len(stripes(spec)))
	if !slices.Contains(c.Levels, spec.Level) || parts == 0 {
		return Volume{}, api.Errorf(api.CodeInvalid, "the controller cannot make RAID %s of %d drives", spec.Level, len(spec.Drives))
	}
	spec.Drives = slices.Sorted(slices.Values(spec.Drives))
	shares := func(v Volume) bool { return v.Level == spec.Level && slices.Equal(v.Drives, spec.Drives) }
	end := int64(math.MaxInt64)
	for i, d := range spec.Drives {
		if d < 0 || d >= len(s.Drives) || slices.Contains(spec.Drives[:i], d) {
			return Volume{}, api.Errorf(api.CodeInvalid, "drive %d is unknown, or named twice", d)
		}
		if v := s.VolumeOf(d); v != nil && !shares(*v) || s.Drives[d].Use != "" {
			return Volume{}, api.Errorf(api.CodeInvalid, "the drive %s is not free", s.Drives[d].ID)
		}
		end = min(end, s.Drives[d].SizeBytes-metadataBytes)
	}
	others := slices.DeleteFunc(slices.Clone(s.Volumes), func(v Volume) bool { return !shares(v) })
	slices.SortFunc(others, func(a, b Volume) int { return cmp.Compare(a.Offset, b.Offset) })
	var offset, room, at int64
	for _, next := range append(others, Volume{Spec: spec, Offset: end}) {
		if gap := (next.Offset - at) * parts / mib * mib; gap > room {
			offset, room = at, gap
		}
		at = next.Offset + next.partBytes()
	}
	if spec.SizeBytes = cmp.Or(spec.SizeBytes, room) / mib * mib; spec.SizeBytes <= 0 || spec.SizeBytes > room {
		return Volume{}, api.Errorf(api.CodeInvalid, "the drives have room for %d MiB, and a volume takes at least 1", room/mib)
	}
	return Volume{Spec: spec, Offset: offset}, nil
}

// Create makes a volume, with the lowest number that is free.
func (c *Controller) Create(spec Spec) (v Volume, err error) {
	err = c.change(func() (err error) {
		if v, err = c.Place(c.state, spec); err == nil {
			v, err = c.create(v)
		}
		return err
	})
	return v, err
}

// create takes a volume from Place. It needs c.mu.
func (c *Controller) create(v Volume) (Volume, error) {
	// As on real controllers, the first half of the WWN is the same for every volume.
	prefix, suffix := sha256.Sum256([]byte(c.config.Serial)), make([]byte, 8)
	_, _ = rand.Read(suffix)
	v.WWN = fmt.Sprintf("600508b1%x%x", prefix[:4], suffix)
	for slices.ContainsFunc(c.state.Volumes, func(other Volume) bool { return other.Number == v.Number }) {
		v.Number++
	}
	v.ID, v.File = fmt.Sprintf(c.VolumeID, c.FirstVolume+v.Number), filepath.Join(c.config.Dir, v.WWN+".raw")
	if err := c.gather(v); err != nil {
		return Volume{}, err
	}
	c.state.Volumes = append(c.state.Volumes, v)
	return v, nil
}

// Delete deletes the volume with that WWN, if it is still there. Its bytes stay on the drives.
func (c *Controller) Delete(wwn string) error {
	return c.change(func() error { return c.deleteIf(func(v Volume) bool { return v.WWN == wwn }) })
}

func (c *Controller) deleteIf(matches func(Volume) bool) (err error) {
	c.state.Volumes = slices.DeleteFunc(c.state.Volumes, func(v Volume) bool {
		if !matches(v) {
			return false
		}
		err = errors.Join(err, c.scatter(v), os.Remove(v.File))
		return true
	})
	return err
}

// Free takes their use from drives.
func (c *Controller) Free(drives ...int) error {
	return c.change(func() error {
		for _, d := range drives {
			c.state.Drives[d].Use = ""
		}
		return nil
	})
}

// Erase zeroes a drive that is in no volume.
func (c *Controller) Erase(drive int) error {
	return c.change(func() error {
		d := &c.state.Drives[drive]
		if c.state.VolumeOf(drive) != nil {
			return api.Errorf(api.CodeInvalid, "the drive %s is in a volume", d.ID)
		}
		if d.Use == Foreign {
			d.Use = ""
		}
		return errors.Join(os.Truncate(d.File, 0), os.Truncate(d.File, d.SizeBytes))
	})
}

// Layout is a whole configuration. Uses is by the drive's number.
type Layout struct {
	Volumes []Spec      `json:"volumes,omitempty"`
	Uses    map[int]Use `json:"uses,omitempty"`
}

// Set replaces the configuration, as a tenant can with the vendor's tool. A volume that is asked for as it is stays.
func (c *Controller) Set(l Layout) error {
	return c.change(func() error {
		want, err := c.plan(l)
		if err != nil {
			return err
		}
		same := func(a, b Volume) bool {
			return a.Name == b.Name && a.Level == b.Level && a.SizeBytes == b.SizeBytes && a.Offset == b.Offset && slices.Equal(a.Drives, b.Drives)
		}
		err = c.deleteIf(func(v Volume) bool {
			return !slices.ContainsFunc(want.Volumes, func(w Volume) bool { return same(v, w) })
		})
		c.state.Drives = want.Drives
		for _, w := range want.Volumes {
			if err == nil && !slices.ContainsFunc(c.state.Volumes, func(v Volume) bool { return same(v, w) }) {
				_, err = c.create(w)
			}
		}
		return err
	})
}

// plan checks a layout whole, so that a bad one changes nothing.
func (c *Controller) plan(l Layout) (want State, _ error) {
	if c.Fixed {
		return want, api.Errorf(api.CodeUnsupported, "the volume of the %s cannot be changed", c.Model)
	}
	want.Drives = slices.Clone(c.state.Drives)
	for i := range want.Drives {
		want.Drives[i].Use = ""
	}
	for d, use := range l.Uses {
		switch {
		case d < 0 || d >= len(want.Drives) || !slices.Contains([]Use{Direct, Foreign, Spare}, use):
			return want, api.Errorf(api.CodeInvalid, "drives 0 to %d can be direct, foreign or spare, so drive %d cannot be %q", len(want.Drives)-1, d, use)
		case use == Foreign && c.config.Vendor != "dell":
			return want, api.Errorf(api.CodeInvalid, "only the dell profile has foreign drives")
		case use != Direct || !c.PassesThrough:
			want.Drives[d].Use = use
		}
	}
	for _, spec := range l.Volumes {
		v, err := c.Place(want, spec)
		if err != nil {
			return want, err
		}
		want.Volumes = append(want.Volumes, v)
	}
	return want, nil
}

// Disk is a volume or a direct drive as the OS sees it, but for its name.
type Disk struct {
	api.Disk
	File string
}

// Disks lists what the OS sees.
func (c *Controller) Disks() (disks []Disk) {
	add := func(channel, target int, file string, d api.Disk) {
		d.HCTL, d.BusPath = fmt.Sprintf("1:%d:%d:0", channel, target), fmt.Sprintf("pci-0000:00:05.0-scsi-0:%d:%d:0", channel, target)
		d.Vendor, d.SectorSize = "hostd", 512
		disks = append(disks, Disk{d, file})
	}
	s := c.State()
	for _, v := range s.Volumes {
		add(2, v.Number, v.File, api.Disk{SizeBytes: v.SizeBytes, Model: c.Model, Serial: v.WWN, WWN: "0x" + v.WWN})
	}
	for i, d := range s.Drives {
		if c.IsDirect(s, i) {
			add(0, i, d.File, api.Disk{SizeBytes: d.SizeBytes, Model: DriveModel, Serial: d.Serial})
		}
	}
	return disks
}

// DriveModel is that of every drive.
const DriveModel = "Simulated drive"
