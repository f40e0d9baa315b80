package redfish

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/identity"
)

// This file reads RAID controllers. Unlike the inventory it leaves nothing out,
// because a volume that is missing from the list would be made over the one that is there.

var _ drivers.RAIDReader = (*handle)(nil)

var raidLevels = []api.RAIDLevel{api.RAID0, api.RAID1, api.RAID5, api.RAID6, api.RAID10, api.RAID50, api.RAID60}

// volumeTypes are the names that iDRAC has for levels before firmware 4.40.
var volumeTypes = map[schemas.VolumeType]api.RAIDLevel{
	schemas.NonRedundantVolumeType: api.RAID0, schemas.MirroredVolumeType: api.RAID1, schemas.StripedWithParityVolumeType: api.RAID5,
	schemas.SpannedMirrorsVolumeType: api.RAID10, schemas.SpannedStripesWithParityVolumeType: api.RAID50,
}

// storageSystem is what a ComputerSystem says about its storage.
type storageSystem struct {
	PowerState schemas.PowerState
	Storage    link
	Links      struct {
		Oem struct {
			Dell struct{ DellRaidService link }
		}
	}
	Oem struct {
		Hpe *struct {
			PostState               string
			DeviceDiscoveryComplete struct{ DeviceDiscovery string }
			Links                   struct{ SmartStorage link }
		}
	}
}

// storage is a Storage resource, with what it links to.
type storage struct {
	ID, Name             string
	Status               status
	Drives               []link
	Controllers, Volumes link
	StorageControllers   []storageController
	Oem                  struct{ Dell *struct{} }

	path       string
	card       storageController
	applyTimes applyTimes
	drives     []raidDrive
	volumes    []volume
}

type storageController struct {
	Model              string
	Status             status
	SupportedRAIDTypes []schemas.RAIDType
}

type raidDrive struct {
	ID, Model, SerialNumber string
	MediaType               schemas.MediaType
	HotspareType            schemas.HotspareType
	CapacityBytes           number
	Status                  status
	Links                   struct{ Volumes []link }
	Actions                 struct {
		Erase struct {
			action
			Times applyTimes `json:"@Redfish.OperationApplyTimeSupport"`
		} `json:"#Drive.SecureErase"`
	}
	Oem struct {
		Dell struct {
			DellPhysicalDisk struct{ RaidStatus, CryptographicEraseCapable string }
		}
		Lenovo struct{ DriveStatus string }
	}

	path string
}

type volume struct {
	ID, Name, DisplayName string
	RAIDType              schemas.RAIDType
	VolumeType            schemas.VolumeType
	CapacityBytes         number
	Identifiers           []schemas.Identifier
	Status                status
	Links                 struct{ Drives []link }

	path string
}

// Controllers lists the RAID controllers with their drives and volumes.
func (h *handle) Controllers(ctx context.Context) ([]api.Controller, error) {
	var all []api.Controller
	err := h.callOnSystem(ctx, "read the RAID controllers", func(ctx context.Context, sys system) error {
		_, found, err := h.raidStorage(ctx, sys)
		for _, s := range found {
			all = append(all, s.describe())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b api.Controller) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// raidStorage reads every Storage that does RAID.
func (h *handle) raidStorage(ctx context.Context, sys system) (storageSystem, []storage, error) {
	host, err := get[storageSystem](ctx, h, sys.path)
	if err = cmp.Or(err, host.checkDiscovery()); err != nil {
		return host, nil, err
	}
	if host.Storage.Path == "" {
		return host, nil, failf(api.CodeUnsupported, "the BMC does not show the machine's storage")
	}
	links, err := h.members(ctx, host.Storage)
	if err != nil {
		return host, nil, err
	}
	var found []storage
	drives := 0
	for _, l := range links {
		s, err := h.readStorage(ctx, l.Path)
		if err != nil {
			return host, nil, err
		}
		if drives += len(s.Drives); !s.doesRAID() {
			continue
		}
		if err := s.checkWhole(host); err != nil {
			return host, nil, err
		}
		if slices.ContainsFunc(found, func(other storage) bool { return other.ID == s.ID }) {
			return host, nil, &failure{code: api.CodeUnsupported, what: "two controllers have the same id", quote: s.ID}
		}
		found = append(found, s)
	}
	if drives == 0 && host.PowerState != schemas.OnPowerState {
		return host, nil, host.unseen()
	}
	return host, found, h.checkSmartStorage(ctx, host, found)
}

// unseen is the failure of a BMC that has not yet heard from the controllers.
func (s storageSystem) unseen() error {
	if s.PowerState == schemas.OffPowerState {
		return failf(api.CodeNeedsPower, "the BMC sees the controllers only while the machine is on")
	}
	return failf(api.CodeBMCBusy, "the BMC has not found the controllers and their drives yet")
}

// checkDiscovery is for iLO, whose list is empty or stale until the running machine has told it of its devices.
func (s storageSystem) checkDiscovery() error {
	hpe := s.Oem.Hpe
	if hpe == nil {
		return nil
	}
	const complete = "vMainDeviceDiscoveryComplete"
	if s.PowerState != schemas.OnPowerState || hpe.PostState == "InPost" || cmp.Or(hpe.DeviceDiscoveryComplete.DeviceDiscovery, complete) != complete {
		return s.unseen()
	}
	return nil
}

// checkSmartStorage fails if iLO 5 has a controller that only its own, older resources show.
func (h *handle) checkSmartStorage(ctx context.Context, host storageSystem, found []storage) error {
	if host.Oem.Hpe == nil || host.Oem.Hpe.Links.SmartStorage.Path == "" {
		return nil
	}
	old, err := h.members(ctx, link{strings.TrimSuffix(host.Oem.Hpe.Links.SmartStorage.Path, "/") + "/ArrayControllers"})
	if err != nil && !absent(err) {
		return err
	}
	if len(old) > len(slices.DeleteFunc(slices.Clone(found), storage.fixed)) {
		return failf(api.CodeUnsupported, "a controller shows only as SmartStorage, which hostd does not read; update the firmware of the controller and of iLO")
	}
	return nil
}

// getListed reads what a list has just named. If that is missing, the list is changing.
func getListed[T any](ctx context.Context, h *handle, path string) (T, error) {
	resource, err := get[T](ctx, h, path)
	if refusal(err, http.StatusNotFound) != nil {
		err = &failure{code: api.CodeBMCBusy, what: "the BMC lists something that it does not show", quote: path}
	}
	return resource, err
}

// readStorage reads the drives only of a Storage that does RAID.
func (h *handle) readStorage(ctx context.Context, path string) (storage, error) {
	s, err := getListed[storage](ctx, h, path)
	if err != nil || s.Status.absent() {
		return storage{}, err
	}
	s.path, s.ID = path, cmp.Or(tidy(s.ID), shortName(path))
	if s.card, err = h.readCard(ctx, s); err != nil {
		return s, err
	}
	// An old BMC has no list of levels, and only a volume shows what its controller can do.
	if s.doesRAID() || s.card.SupportedRAIDTypes == nil {
		err = h.readVolumes(ctx, &s)
	}
	if err != nil || !s.doesRAID() {
		return s, err
	}
	if len(s.Drives) > maxMembers {
		return s, failf(api.CodeBMCRefused, "the BMC lists more than %d drives", maxMembers)
	}
	for _, l := range unique(s.Drives) {
		d, err := getListed[raidDrive](ctx, h, l.Path)
		if err != nil {
			return s, err
		}
		if d.path, d.ID = l.Path, cmp.Or(tidy(d.ID), shortName(l.Path)); !d.Status.absent() {
			s.drives = append(s.drives, d)
		}
	}
	return s, nil
}

// readCard finds the controller itself, which Lenovo has inline and HPE behind a link.
func (h *handle) readCard(ctx context.Context, s storage) (storageController, error) {
	for _, card := range s.StorageControllers {
		if card.SupportedRAIDTypes != nil {
			return card, nil
		}
	}
	if len(s.StorageControllers) > 0 && s.Volumes.Path == "" {
		return storageController{}, nil // a plain NVMe drive, of which iLO can list dozens
	}
	links, err := h.members(ctx, s.Controllers)
	if err != nil && (s.Volumes.Path != "" || !absent(err)) {
		return storageController{}, err
	}
	for _, l := range links {
		if card, err := getListed[storageController](ctx, h, l.Path); err != nil || card.SupportedRAIDTypes != nil {
			return card, err
		}
	}
	return storageController{}, nil
}

func (h *handle) readVolumes(ctx context.Context, s *storage) error {
	if s.Volumes.Path == "" {
		return nil
	}
	collection, err := getListed[struct {
		Times applyTimes `json:"@Redfish.OperationApplyTimeSupport"`
		Count number     `json:"Members@odata.count"`
	}](ctx, h, s.Volumes.Path)
	if err != nil {
		return err
	}
	s.applyTimes = collection.Times
	links, err := h.members(ctx, s.Volumes)
	if err != nil {
		return err
	}
	if len(links) < collection.Count.count() {
		return failf(api.CodeBMCBusy, "the BMC counts %d volumes and lists %d", collection.Count.count(), len(links))
	}
	for _, l := range links {
		v, err := getListed[volume](ctx, h, l.Path)
		if err != nil {
			return err
		}
		v.path, v.ID = l.Path, cmp.Or(tidy(v.ID), shortName(l.Path))
		s.volumes = append(s.volumes, v)
	}
	return nil
}

func (s storage) doesRAID() bool {
	return len(s.levels()) > 0 || slices.ContainsFunc(s.volumes, func(v volume) bool { return v.level() != "" })
}

func (s storage) levels() []api.RAIDLevel {
	return slices.DeleteFunc(slices.Clone(raidLevels), func(level api.RAIDLevel) bool {
		return !slices.Contains(s.card.SupportedRAIDTypes, raidType(level))
	})
}

func raidType(level api.RAIDLevel) schemas.RAIDType { return schemas.RAIDType("RAID" + level) }

func (s storage) model() string { return tidy(cmp.Or(s.card.Model, s.Name)) }

// fixed holds for HPE's boot device, which is always one mirror, and for a controller that offers no level.
func (s storage) fixed() bool { return strings.Contains(s.model(), "NS204i") || len(s.levels()) == 0 }

// checkWhole fails if drives that are in use could pass for free ones.
func (s storage) checkWhole(host storageSystem) error {
	asleep := []string{"Starting", "Updating", "StandbyOffline", "UnavailableOffline"}
	switch {
	case slices.Contains(asleep, s.Status.State), slices.Contains(asleep, s.card.Status.State),
		len(s.drives) == 0 && host.PowerState != schemas.OnPowerState && s.Oem.Dell == nil: // only iDRAC is known to remember them
		return host.unseen()
	case s.Volumes.Path == "" && len(s.drives) > 0:
		return &failure{code: api.CodeUnsupported, what: "the BMC does not show the volumes of a controller", quote: s.ID}
	}
	for i, d := range s.drives {
		unlisted := func(l link) bool {
			return !slices.ContainsFunc(s.volumes, func(v volume) bool { return sameResource(v.path, l.Path) })
		}
		if slices.ContainsFunc(d.Links.Volumes, unlisted) || d.dellState() == "Online" && !d.spare() && s.volumeOf(d) == nil {
			return &failure{code: api.CodeBMCBusy, what: "a drive is in a volume that the BMC does not list", quote: d.ID}
		}
		if slices.ContainsFunc(s.drives[:i], func(other raidDrive) bool { return other.ID == d.ID }) {
			return &failure{code: api.CodeUnsupported, what: "two drives of a controller have the same id", quote: d.ID}
		}
	}
	for i, v := range s.volumes {
		if slices.ContainsFunc(s.volumes[:i], func(other volume) bool { return other.ID == v.ID }) {
			return &failure{code: api.CodeUnsupported, what: "two volumes of a controller have the same id", quote: v.ID}
		}
		if len(s.driveIDs(v)) == 0 && v.Status.Health != "Critical" { // one that has failed may have lost them all
			return &failure{code: api.CodeBMCBusy, what: "the BMC does not show the drives of a volume", quote: v.ID}
		}
	}
	return nil
}

// holds believes either side's link.
func (v volume) holds(d raidDrive) bool {
	return linksTo(v.Links.Drives, d.path) || linksTo(d.Links.Volumes, v.path) && !d.spare()
}

// volumeOf returns nil for a drive that is in no volume, not even a raw one.
func (s storage) volumeOf(d raidDrive) *volume {
	if i := slices.IndexFunc(s.volumes, func(v volume) bool { return v.holds(d) }); i >= 0 {
		return &s.volumes[i]
	}
	return nil
}

// driveIDs keeps a drive that has been pulled, so that a degraded volume does not look like another one.
func (s storage) driveIDs(v volume) (ids []string) {
	for _, d := range s.drives {
		if v.holds(d) {
			ids = append(ids, d.ID)
		}
	}
	for _, l := range v.Links.Drives {
		if !slices.ContainsFunc(s.drives, func(d raidDrive) bool { return sameResource(d.path, l.Path) }) {
			ids = append(ids, shortName(l.Path))
		}
	}
	return ids
}

// raw holds for the volume as which Dell, and HPE's MR controllers, show a drive that the OS sees directly.
func (v volume) raw() bool {
	return v.RAIDType == schemas.NoneRAIDType || v.RAIDType == "" && v.VolumeType == schemas.RawDeviceVolumeType
}

// level is empty if the volume is raw or names none. A level that hostd cannot make keeps its own name, such as 1Triple.
func (v volume) level() api.RAIDLevel {
	if v.raw() {
		return ""
	}
	return cmp.Or(api.RAIDLevel(tidy(strings.TrimPrefix(string(v.RAIDType), "RAID"))), volumeTypes[v.VolumeType])
}

var wwnDigits = regexp.MustCompile(`^([0-9a-f]{16}){1,2}$`)

// wwn goes by the digits, because HPE's SR controllers call an NAA name a UUID.
func (v volume) wwn() (wwn string) {
	for _, id := range v.Identifiers {
		name := identity.NormalWWN(strings.NewReplacer("-", "", ":", "").Replace(id.DurableName))
		if wwnDigits.MatchString(name) && (wwn == "" || id.DurableNameFormat == schemas.NAADurableNameFormat) {
			wwn = name
		}
	}
	return wwn
}

func (d raidDrive) dellState() string { return d.Oem.Dell.DellPhysicalDisk.RaidStatus }

func (d raidDrive) spare() bool {
	return cmp.Or(d.HotspareType, schemas.NoneHotspareType) != schemas.NoneHotspareType
}

func (d raidDrive) foreign() bool {
	return d.dellState() == "Foreign" || strings.Contains(d.Oem.Lenovo.DriveStatus, "Foreign")
}

// erasable leaves out a drive that erases itself only when the machine starts, since a wipe does not restart it.
func (d raidDrive) erasable() bool {
	erase := d.Actions.Erase
	atOnce := erase.Times.immediate() || !erase.Times.onReset()
	return erase.Target != "" && atOnce && (d.dellState() == "" || d.Oem.Dell.DellPhysicalDisk.CryptographicEraseCapable == "Capable")
}

// takesDirect holds for the controllers that hand the OS every drive that is in no volume:
// Dell's BOSS, Lenovo's M.2 kits and HPE's SR.
func (s storage) takesDirect() bool {
	return slices.ContainsFunc([]string{"BOSS", "M.2", " SR"}, func(word string) bool { return strings.Contains(s.model(), word) })
}

func (s storage) direct(d raidDrive) bool {
	if v := s.volumeOf(d); v != nil {
		return v.raw()
	}
	return d.dellState() == "NonRAID" || d.Oem.Lenovo.DriveStatus == "JBOD" ||
		s.takesDirect() && d.Status.State == "Enabled" && !d.spare() && !d.foreign()
}

// staged prefers the next start where there is a choice, so that BIOS settings can share it.
func (s storage) staged() bool { return s.applyTimes.onReset() }

func (s storage) describe() api.Controller {
	c := api.Controller{
		ID: s.ID, Model: s.model(), Levels: s.levels(), Drives: []api.Drive{}, Fixed: s.fixed(), TakesDirect: s.takesDirect(),
		// No controller is known to stage two changes, or to make one at once without power.
		Staged: s.staged(), OneAtATime: s.staged(), NeedsPower: !s.staged(),
	}
	for _, d := range s.drives {
		c.Drives = append(c.Drives, api.Drive{
			ID: d.ID, Model: tidy(d.Model), Serial: tidy(d.SerialNumber), SizeBytes: int64(d.CapacityBytes),
			Rotational: d.MediaType == schemas.HDDMediaType, Health: tidy(d.Status.Health),
			Direct: s.direct(d), Foreign: d.foreign(), Spare: d.spare(), Erasable: d.erasable(),
		})
	}
	for _, v := range s.volumes {
		if !v.raw() {
			c.Volumes = append(c.Volumes, s.describeVolume(v))
		}
	}
	return c
}

func (s storage) describeVolume(v volume) api.Volume {
	return api.Volume{
		ID: v.ID, Name: tidy(cmp.Or(v.DisplayName, v.Name)), Level: v.level(), SizeBytes: int64(v.CapacityBytes),
		Drives: s.driveIDs(v), WWN: v.wwn(), Health: tidy(v.Status.Health),
	}
}
