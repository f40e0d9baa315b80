package ironic

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	modelPassword = "bmc-s3cret"
	modelImage    = "http://images.invalid/os.raw"
	modelChecksum = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	// jobTime is how long a model takes to inspect, write or wipe.
	jobTime = time.Minute
)

// bmcCall is something that hostd asks of a model.
type bmcCall string

const (
	callLogin     bmcCall = "login"
	callReadPower bmcCall = "read-power"
	callPowerOn   bmcCall = "power-on"
	callPowerOff  bmcCall = "power-off"
	callSetBoot   bmcCall = "set-boot"
	callInspect   bmcCall = "inspect"
	callWrite     bmcCall = "write"
	callUndeploy  bmcCall = "undeploy"
	callWipe      bmcCall = "wipe"
	callErase     bmcCall = "erase"
	callPassword  bmcCall = "change-password"
	// anyCall stands for them all, in model.fail.
	anyCall bmcCall = "any"
)

// hangs, in model.fail, keeps a login from ever being answered.
const hangs api.Code = "Hangs"

// contents is what a model's disk holds.
type contents string

const (
	strangersData contents = "a stranger's data"
	writtenOS     contents = "an OS that hostd wrote"
	noData        contents = "nothing"
)

// model is a machine in memory. Unless its rig uses agents it does its long jobs itself, and so needs no image.
// Its fields can be used while the daemon waits, which it does whenever a method of the rig has returned.
type model struct {
	rig      *rig
	name     string
	password api.Secret
	power    api.Power
	disk     contents
	// calls has all that was asked, failures included. A job is listed once.
	calls []bmcCall
	// deployed is the last that was asked to be written.
	deployed drivers.Deployment
	// fail has the code with which a call fails. A job fails at its end, unless anyCall keeps it from starting.
	fail map[bmcCall]api.Code
	// onCall, if it is set, is told of each call as it is listed.
	onCall func(bmcCall)
	jobs   map[drivers.Job]time.Time
	// media and stopAgent are used only on a rig with agents.
	media     string
	stopAgent context.CancelFunc
}

// newModel adds a machine that is off. Its BMC is NAME.invalid, which nothing dials.
func (r *rig) newModel(name string) *model {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := &model{rig: r, name: name, password: modelPassword, power: api.PowerOff, disk: strangersData, fail: map[bmcCall]api.Code{}, jobs: map[drivers.Job]time.Time{}}
	r.models[name+".invalid"] = m
	return m
}

// nodeJSON describes a node of the model's name that is ready to deploy. more are further members, and replace those.
func (m *model) nodeJSON(more ...string) string {
	return members(fmt.Sprintf(`"name": %q, "driver": "redfish", "driver_info": %s, "instance_info": %s`, m.name, m.driverInfo(), modelInstance), more)
}

const modelInstance = `{"image_source": "` + modelImage + `", "image_checksum": "` + modelChecksum + `"}`

func (m *model) driverInfo() string {
	return fmt.Sprintf(`{"redfish_address": "https://%s.invalid", "redfish_username": "admin", "redfish_password": %q}`, m.name, m.password.Reveal())
}

// count is how often any of the calls has been made.
func (m *model) count(calls ...bmcCall) int {
	return len(slices.DeleteFunc(slices.Clone(m.calls), func(c bmcCall) bool { return !slices.Contains(calls, c) }))
}

func (m *model) note(c bmcCall) {
	if m.calls = append(m.calls, c); m.onCall != nil {
		m.onCall(c)
	}
}

// begin lists a job. A write has changed the disk even if it does not end.
func (m *model) begin(c bmcCall) {
	if m.note(c); c == callWrite {
		m.disk = writtenOS
	}
}

// modelDriver reads addresses as a real driver does, and leads to the rig's models.
type modelDriver struct {
	drivers.Driver
	rig *rig
}

func (d modelDriver) Locate(address *url.URL) (drivers.Location, error) {
	at, err := d.Driver.Locate(address)
	at.Capabilities = api.Capabilities{Power: true, BootDevice: true, Inventory: true, Password: true, Deploy: true, Boot: at.Capabilities.Boot}
	if d.rig.agents {
		at.Capabilities.Deploy, at.Capabilities.Boot = false, api.BootByVirtualMedia
	}
	return at, err
}

func (d modelDriver) Open(target drivers.Target) (drivers.Machine, error) {
	return &modelHandle{d.rig, target}, nil
}

type modelHandle struct {
	rig    *rig
	target drivers.Target
}

// reach runs do on the model, if its BMC answers and takes the login.
func (h *modelHandle) reach(do func(*model) error, listed ...bmcCall) error {
	h.rig.mu.Lock()
	defer h.rig.mu.Unlock()
	m := h.rig.models[h.target.Address.Hostname()]
	if m == nil {
		return api.Errorf(api.CodeBMCUnreachable, "no model has that address")
	}
	for _, c := range listed {
		m.note(c)
	}
	for _, c := range append(listed, anyCall) {
		if err := m.failure(c); err != nil {
			return err
		}
	}
	if h.target.Login.Password != m.password {
		return api.Errorf(api.CodeCredentialsRejected, "the model rejected the password")
	}
	return do(m)
}

func (m *model) failure(c bmcCall) error {
	if code := m.fail[c]; code != "" {
		return api.Errorf(code, "the model failed with %s", code)
	}
	return nil
}

// job starts a job unless it has been started, and calls end once its time is over.
func (h *modelHandle) job(c bmcCall, id drivers.Job, end func(*model)) (done bool, _ error) {
	err := h.reach(func(m *model) error {
		if m.jobs[id].IsZero() {
			m.jobs[id], m.power = time.Now().Add(jobTime), api.PowerOn
			m.begin(c)
		}
		if done = !time.Now().Before(m.jobs[id]); !done {
			return nil
		}
		err := m.failure(c)
		if err == nil {
			end(m)
		}
		return err
	})
	return done, err
}

func (h *modelHandle) Identify(ctx context.Context) (id drivers.Identity, _ error) {
	err := h.reach(func(m *model) error {
		id = drivers.Identity{Hardware: m.system(), Power: m.power}
		return nil
	}, callLogin)
	if api.HasCode(err, hangs) {
		<-ctx.Done()
		err = ctx.Err()
	}
	return id, err
}

func (m *model) system() api.System {
	return api.System{Manufacturer: "hostd", Model: "model", Serial: "serial-" + m.name}
}

func (h *modelHandle) Power(context.Context) (power api.Power, _ error) {
	err := h.reach(func(m *model) error { power = m.power; return nil }, callReadPower)
	return power, err
}

func (h *modelHandle) SetPower(_ context.Context, want api.Power) error {
	return h.reach(func(m *model) error { m.switchTo(want); return nil }, map[api.Power]bmcCall{api.PowerOn: callPowerOn, api.PowerOff: callPowerOff}[want])
}

func (h *modelHandle) SetBoot(context.Context, drivers.Boot) error {
	return h.reach(func(*model) error { return nil }, callSetBoot)
}

func (h *modelHandle) ChangePassword(_ context.Context, password api.Secret) error {
	return h.reach(func(m *model) error { m.password = password; return nil }, callPassword)
}

func (h *modelHandle) Inventory(context.Context) (inv *api.Inventory, _ error) {
	err := h.reach(func(m *model) error { inv = m.inventory(); return nil })
	return inv, err
}

func (m *model) inventory() *api.Inventory {
	return &api.Inventory{
		System: m.system(), BootMode: api.BootUEFI, CPU: api.CPU{Arch: "amd64", Model: "model", Sockets: 1, Threads: 8}, MemoryBytes: 16 << 30,
		Disks: []api.Disk{{Name: "/dev/sda", SizeBytes: 512 << 30, SectorSize: 512, Model: "model", Serial: "disk-" + m.name}},
	}
}

func (h *modelHandle) Inspect(_ context.Context, job drivers.Job) (bool, error) {
	return h.job(callInspect, job, func(m *model) { m.power = api.PowerOff })
}

func (h *modelHandle) Deploy(_ context.Context, job drivers.Job, d drivers.Deployment) (bool, error) {
	return h.job(callWrite, job, func(m *model) { m.deployed = d })
}

func (h *modelHandle) Undeploy(context.Context, drivers.Job) (bool, error) {
	return true, h.reach(func(m *model) error { m.power = api.PowerOff; return nil }, callUndeploy)
}

func (h *modelHandle) Clean(_ context.Context, job drivers.Job, mode api.CleaningMode) (bool, error) {
	return h.job(map[api.CleaningMode]bmcCall{api.CleanMetadata: callWipe, api.CleanFull: callErase}[mode], job, func(m *model) { m.disk = noData })
}

func (*modelHandle) Leave(context.Context) error { return nil }
func (*modelHandle) Close(context.Context) error { return nil }
