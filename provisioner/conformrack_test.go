package provisioner_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	setBoot       call = "set-boot"
	shutDown      call = "shut-down"
	setBIOS       call = "set-bios"
	setSecureBoot call = "set-secure-boot"
	changeVolumes call = "change-volumes"
	flashFirmware call = "flash"
	discard       call = "discard"

	postTime, flashTime, bmcRestartTime = 4 * time.Minute, 6 * time.Minute, 3 * time.Minute
)

// board is a machine whose settings, volumes and firmware can be changed. Like a Dell it stages changes in jobs, and takes no boot
// device while it holds one. It fails the test if it is mistreated. A firmware file holds the version that it installs.
type board struct {
	*machine
	t *testing.T

	bios, pending map[string]string
	secure        api.SecureBoot
	controller    api.Controller
	versions      map[string]string
	// jobs are staged, by id. They run when the machine has been on for postTime, and after any staged firmware.
	jobs     map[string]func()
	postEnds time.Time
	override drivers.Device
	// flashEnds is when the running update is over, and bmcBack when the BMC answers again after its own.
	flashEnds, bmcBack time.Time
	flashed            func()
	// restartLag is how long before flashEnds the update's task is over.
	restartLag time.Duration

	// ignored is an attribute that is accepted and never changes, and lostReply a call whose first answer is lost.
	ignored   string
	lostReply call
	// booted has the device of each start, flashes each component that was handed over, and fileURL the last one's.
	booted  []drivers.Device
	flashes []string
	fileURL string
}

type boards struct {
	rack
	byID map[string]*board
}

func (b boards) Locate(address *url.URL) (drivers.Location, error) {
	at, err := b.rack.Locate(address)
	if shared := address.Query().Get("bmc"); shared != "" {
		at.Endpoint, at.System = "test://"+shared, address.Host
	}
	can := &at.Capabilities
	can.BootDevice, can.BIOS, can.SecureBoot, can.RAID, can.Firmware = true, true, true, true, true
	return at, err
}

func (b boards) Open(target drivers.Target) (drivers.Machine, error) {
	one := b.byID[target.Address.Host]
	return boardSession{session{machine: one.machine, login: target.Login}, one}, nil
}

// workshop is a site of boards, and a server of firmware files that is reached without a network.
type workshop struct {
	*site
	boards boards
	files  pipeListener
}

func inWorkshop(t *testing.T, test func(*workshop)) {
	onSite(t, func(s *site) {
		w := &workshop{site: s, boards: boards{s.rack, map[string]*board{}}, files: make(pipeListener)}
		server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(out, strings.TrimSuffix(path.Base(r.URL.Path), ".bin"))
		})}
		server.SetKeepAlivesEnabled(false)
		go func() { _ = server.Serve(w.files) }()
		defer server.Close()
		w.restart()
		test(w)
	})
}

func (w *workshop) restart() {
	w.check(w.Close())
	w.Provisioner = must(provisioner.Open(provisioner.Config{
		DataDir: w.dir, Drivers: must(drivers.NewRegistry(w.boards))(w.site), PowerPoll: time.Hour,
		BootURL: "http://127.0.0.1:1", AgentURL: "https://127.0.0.1:1", Images: images.CacheConfig{Dial: w.files.dial},
	}))(w.site)
}

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func (l pipeListener) dial(_ context.Context, _, address string) (net.Conn, error) {
	if address != "firmware.invalid:80" {
		return nil, net.ErrClosed
	}
	ours, theirs := net.Pipe()
	l <- theirs
	return ours, nil
}

func firmwareFile(component, version string) api.FirmwareFile {
	return api.FirmwareFile{
		Component: component, Version: version, URL: "http://firmware.invalid/" + version + ".bin?key=secret", Checksum: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(version))),
	}
}

// add enrols lab/web with a profile. Its four drives are behind a controller that stages changes.
func (w *workshop) add(spec api.ProfileSpec, options ...option) *board {
	w.t.Helper()
	must(w.Profiles().Create(w.t.Context(), admin, lab, api.NewProfile{NewMeta: named("compute"), Spec: spec}))(w.site)
	return w.addBoard(web, options...)
}

// addBoard enrols another machine with the profile that add has made.
func (w *workshop) addBoard(ref api.Ref, options ...option) *board {
	w.t.Helper()
	b := &board{
		t: w.t, jobs: map[string]func(){}, pending: map[string]string{}, versions: map[string]string{"BIOS": "1", "BMC": "1", "NIC": "1"},
		bios:       map[string]string{"BootMode": "Uefi", "LogicalProc": "Enabled", "SysProfile": "PerfOptimized", "Bias": "Max"},
		controller: api.Controller{ID: "raid", Levels: []api.RAIDLevel{api.RAID0, api.RAID1}, Staged: true},
	}
	for _, id := range []string{"d0", "d1", "d2", "d3"} {
		b.controller.Drives = append(b.controller.Drives, api.Drive{ID: id, Serial: "serial-" + id, SizeBytes: 500 * gib})
	}
	w.enrol(ref, append(options, func(m *machine, h *api.NewHost) {
		b.machine, w.boards.byID[m.id], h.Spec.Profile, h.Spec.Inspect = m, b, "compute", api.InspectBMC
	})...)
	synctest.Wait()
	return b
}

func (b *board) change(edit func()) { locked(b.machine, func() bool { edit(); return true }) }

func (b *board) staged() int {
	return locked(b.machine, func() int { b.catchUp(); return len(b.jobs) })
}

func (b *board) flashing() bool {
	return locked(b.machine, func() bool { b.catchUp(); return b.flashed != nil })
}

// catchUp does what the machine has done by itself since it was last asked.
func (b *board) catchUp() {
	if b.flashed != nil && !time.Now().Before(b.flashEnds) {
		b.flashed()
		b.flashed = nil
	}
	if !b.postEnds.IsZero() && !time.Now().Before(b.postEnds) {
		for _, id := range slices.Sorted(maps.Keys(b.jobs)) {
			if strings.HasPrefix(id, "flash") {
				b.flashed, b.flashEnds, b.postEnds = b.jobs[id], b.postEnds.Add(flashTime), b.postEnds.Add(flashTime)
				delete(b.jobs, id)
				b.catchUp()
				return
			}
			b.jobs[id]()
			delete(b.jobs, id)
		}
		b.postEnds = time.Time{}
	}
}

type boardSession struct {
	session session
	b       *board
}

// do is session.do for an effect that can fail.
func (s boardSession) do(ctx context.Context, c call, effect func(*board) error) error {
	var failure error
	err := s.session.do(ctx, c, func() {
		b := s.b
		if b.catchUp(); b.flashed == nil && time.Now().Before(b.bmcBack) {
			failure = api.Errorf(api.CodeBMCUnreachable, "the BMC is restarting")
		} else if failure = effect(b); failure == nil && b.lostReply == c {
			b.lostReply, failure = "", api.Errorf(api.CodeBMCUnreachable, "the reply was lost")
		}
	})
	return cmp.Or(err, failure)
}

func boardRead[T any](ctx context.Context, s boardSession, get func(*board) T) (value T, err error) {
	err = s.do(ctx, everyCall, func(b *board) error { value = get(b); return nil })
	return value, err
}

func (s boardSession) Identify(ctx context.Context) (drivers.Identity, error) {
	return boardRead(ctx, s, func(b *board) drivers.Identity {
		return drivers.Identity{Hardware: api.System{Serial: cmp.Or(b.hardware.System.Serial, "serial-"+b.id)}, Power: b.power}
	})
}

func (s boardSession) Power(ctx context.Context) (api.Power, error) {
	return boardRead(ctx, s, func(b *board) api.Power { return b.power })
}

func (b *board) switchPower(want api.Power) error {
	switch {
	case b.power == want:
	case want == api.PowerOn:
		b.booted, b.override, b.postEnds = append(b.booted, cmp.Or(b.override, drivers.DeviceDisk)), "", time.Now().Add(postTime)
	case b.flashed != nil:
		b.t.Error("the power was cut during an update")
	default:
		b.postEnds = time.Time{}
	}
	b.power = want
	return nil
}

func (s boardSession) SetPower(ctx context.Context, want api.Power) error {
	return s.do(ctx, setPower, func(b *board) error { return b.switchPower(want) })
}

func (s boardSession) Shutdown(ctx context.Context) error {
	return s.do(ctx, shutDown, func(b *board) error { return b.switchPower(api.PowerOff) })
}

func (s boardSession) SetBoot(ctx context.Context, boot drivers.Boot) error {
	return s.do(ctx, setBoot, func(b *board) error {
		if len(b.jobs) > 0 {
			return api.Errorf(api.CodeSettingsPending, "a job is scheduled")
		}
		b.override = boot.Device
		return nil
	})
}

func (s boardSession) ResetBMC(ctx context.Context) error {
	return s.do(ctx, "reset", func(b *board) error {
		if b.flashed != nil {
			b.t.Error("the BMC was reset during an update")
		}
		return nil
	})
}

func (b *board) locks(name string) bool {
	return (name == "Bias" && b.bios["SysProfile"] != "Custom") || (name == "BootMode" && b.secure.Enabled)
}

func (s boardSession) BIOS(ctx context.Context) ([]api.BIOSAttribute, error) {
	return boardRead(ctx, s, func(b *board) (all []api.BIOSAttribute) {
		for _, name := range slices.Sorted(maps.Keys(b.bios)) {
			a := api.BIOSAttribute{Name: name, Value: b.bios[name]}
			if value, ok := b.pending[name]; ok {
				a.Pending = &value
			}
			if name == "Bias" {
				a.ReadOnly, a.DependsOn = b.locks(name), []string{"SysProfile"}
			}
			all = append(all, a)
		}
		return all
	})
}

func (s boardSession) SetBIOS(ctx context.Context, values map[string]string, _ api.Secret) (drivers.Change, error) {
	return drivers.Change{Area: api.AreaBIOS, ID: "bios", Restart: true}, s.do(ctx, setBIOS, func(b *board) error {
		if b.jobs["secure-boot"] != nil {
			return api.Errorf(api.CodeSettingsPending, "a job is scheduled")
		}
		b.pending = maps.Clone(values)
		b.jobs["bios"] = func() {
			maps.DeleteFunc(b.pending, func(name, _ string) bool { return b.locks(name) || name == b.ignored })
			maps.Copy(b.bios, b.pending)
			b.pending = nil
		}
		return nil
	})
}

func (s boardSession) SecureBoot(ctx context.Context) (api.SecureBoot, error) {
	return boardRead(ctx, s, func(b *board) api.SecureBoot { return b.secure })
}

func (s boardSession) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	return drivers.Change{Area: api.AreaSecureBoot, ID: "secure-boot", Restart: true}, s.do(ctx, setSecureBoot, func(b *board) error {
		if on && b.bios["BootMode"] != "Uefi" {
			return api.Errorf(api.CodeBMCRefused, "Secure Boot needs UEFI")
		}
		b.jobs["secure-boot"] = func() { b.secure = api.SecureBoot{Enabled: on, NextBoot: on} }
		return nil
	})
}

func (b *board) checkPower() error {
	switch {
	case !b.controller.NeedsPower:
	case b.power == api.PowerOff:
		return api.Errorf(api.CodeNeedsPower, "the machine is off")
	case !b.postEnds.IsZero():
		return api.Errorf(api.CodeBMCBusy, "the machine is starting")
	}
	return nil
}

func (s boardSession) Controllers(ctx context.Context) (all []api.Controller, err error) {
	err = s.do(ctx, everyCall, func(b *board) error {
		c := b.controller
		c.Drives, c.Volumes = slices.Clone(c.Drives), slices.Clone(c.Volumes)
		all = []api.Controller{c}
		return b.checkPower()
	})
	return all, err
}

func (s boardSession) changeVolumes(ctx context.Context, id string, edit func(*api.Controller)) (change drivers.Change, err error) {
	change.Area = api.AreaRAID
	err = s.do(ctx, changeVolumes, func(b *board) error {
		others := slices.ContainsFunc(slices.Collect(maps.Keys(b.jobs)), func(other string) bool { return other != id && strings.HasPrefix(other, "raid") })
		switch err := b.checkPower(); {
		case err != nil:
			return err
		case !b.controller.Staged:
			edit(&b.controller)
		case b.controller.OneAtATime && others:
			return api.Errorf(api.CodeBMCRefused, "the controller has a job")
		default:
			b.jobs[id], change.ID, change.Restart = func() { edit(&b.controller) }, id, true
		}
		return nil
	})
	return change, err
}

func (s boardSession) PrepareDrives(ctx context.Context, _ string, drives []string) (drivers.Change, error) {
	return s.changeVolumes(ctx, "raid prepare", func(c *api.Controller) {
		for i, d := range c.Drives {
			c.Drives[i].Direct = d.Direct && !slices.Contains(drives, d.ID)
		}
	})
}

func (s boardSession) CreateVolume(ctx context.Context, _ string, v drivers.NewVolume) (drivers.Change, error) {
	return s.changeVolumes(ctx, "raid create "+v.Name, func(c *api.Controller) {
		if !slices.ContainsFunc(c.Volumes, func(other api.Volume) bool { return other.Name == v.Name }) {
			c.Volumes = append(c.Volumes, api.Volume{ID: v.Name, Name: v.Name, Level: v.Level, Drives: v.Drives, SizeBytes: 499 * gib})
		}
	})
}

func (s boardSession) DeleteVolume(ctx context.Context, _ string, v api.Volume) (drivers.Change, error) {
	return s.changeVolumes(ctx, "raid delete "+v.ID, func(c *api.Controller) { c.Volumes = slices.DeleteFunc(c.Volumes, v.Same) })
}

func (s boardSession) Firmware(ctx context.Context) ([]api.Component, error) {
	return boardRead(ctx, s, func(b *board) (all []api.Component) {
		for _, name := range slices.Sorted(maps.Keys(b.versions)) {
			all = append(all, api.Component{Name: name, Version: b.versions[name], Updateable: true})
		}
		return all
	})
}

func (s boardSession) Flash(ctx context.Context, file drivers.FirmwareFile) (drivers.Change, error) {
	version, err := io.ReadAll(file.Contents)
	change := drivers.Change{Area: api.AreaFirmware, ID: "flash " + file.Component, Restart: file.Component != api.ComponentBMC}
	return change, cmp.Or(err, s.do(ctx, flashFirmware, func(b *board) error {
		install := func() {
			if b.versions[file.Component] = string(version); string(version) == "renaming" {
				b.bios["NewName"] = "Old"
			}
		}
		switch {
		case b.flashed != nil:
			return api.Errorf(api.CodeBMCBusy, "an update is running")
		case change.Restart:
			b.jobs[change.ID] = install
		default:
			b.flashed, b.flashEnds, b.bmcBack = install, time.Now().Add(flashTime), time.Now().Add(flashTime+bmcRestartTime)
		}
		b.flashes, b.fileURL = append(b.flashes, file.Component), file.URL
		return nil
	}))
}

func (s boardSession) Flashing(ctx context.Context) (bool, error) {
	return boardRead(ctx, s, func(b *board) bool { return b.flashed != nil && time.Until(b.flashEnds) > b.restartLag })
}

func (s boardSession) Follow(ctx context.Context, change drivers.Change) (drivers.ChangeState, error) {
	return boardRead(ctx, s, func(b *board) drivers.ChangeState {
		if b.jobs[change.ID] != nil {
			return drivers.ChangeStaged
		}
		return drivers.ChangeOver // as if the BMC had forgotten the task of a running update
	})
}

func (s boardSession) Discard(ctx context.Context, change drivers.Change) error {
	prefix := map[api.Area]string{api.AreaFirmware: "flash"}[change.Area]
	return s.do(ctx, discard, func(b *board) error {
		maps.DeleteFunc(b.jobs, func(id string, _ func()) bool {
			return strings.HasPrefix(id, cmp.Or(change.ID, prefix, string(change.Area)))
		})
		if b.jobs["bios"] == nil {
			b.pending = nil
		}
		return nil
	})
}

// A backend's jobs boot the machine, so nothing may be staged by then.
func (s boardSession) boot(ctx context.Context, c call) (bool, error) {
	return true, s.do(ctx, c, func(b *board) error {
		if len(b.jobs) > 0 || b.flashed != nil {
			b.t.Errorf("%s boots the machine while a change is staged or an update runs", c)
		}
		if c == deploy {
			b.power = api.PowerOn
		}
		return nil
	})
}

func (s boardSession) Inspect(ctx context.Context, _ drivers.Job) (bool, error) {
	return s.boot(ctx, inspect)
}
func (s boardSession) Undeploy(ctx context.Context, _ drivers.Job) (bool, error) {
	return s.boot(ctx, undeploy)
}

func (s boardSession) Deploy(ctx context.Context, _ drivers.Job, _ drivers.Deployment) (bool, error) {
	return s.boot(ctx, deploy)
}

func (s boardSession) Clean(ctx context.Context, _ drivers.Job, _ api.CleaningMode) (bool, error) {
	return s.boot(ctx, wipe)
}

func (s boardSession) Inventory(ctx context.Context) (*api.Inventory, error) {
	return s.session.Inventory(ctx)
}
func (boardSession) Leave(context.Context) error { return nil }
func (boardSession) Close(context.Context) error { return nil }
