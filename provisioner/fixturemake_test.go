package provisioner

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
)

// makeFixture stores every kind of record and a host in every state, and zips that with what the API shows.
func makeFixture(t *testing.T) {
	a := openArchive(t, fixtureConfig(t.TempDir()))
	a.addFixtureHosts()
	a.addFixtureTenancy()
	a.addFixtureProfile()
	a.addFixtureHeld()
	a.check(a.Boots().SaveDHCPLease(t.Context(), DHCPLease{Address: netip.MustParseAddr("192.0.2.10"), MAC: "52:54:00:00:00:01", Expires: database.Now().Add(time.Hour)}))
	for table := range kinds.Tables() {
		if record.Table[record.Record](table).Count(a.db.State(), api.Scope{}) == 0 {
			t.Fatalf("the fixture needs a record in %s", table)
		}
	}
	for _, state := range api.States() {
		if got := a.hostNamed(string(state)).Life.State; got != state {
			t.Fatalf("the host that should be %s is %s", state, got)
		}
	}
	shown, err := json.MarshalIndent(a.shown(), "", " ")
	a.check(err)
	a.check(a.Close())
	a.check(os.WriteFile(filepath.Join(a.cfg.DataDir, shownFile), shown, 0o600))

	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for _, name := range fixtureFiles {
		data, err := os.ReadFile(filepath.Join(a.cfg.DataDir, name))
		a.check(err)
		entry, err := w.Create(name)
		a.check(err)
		_, err = entry.Write(data)
		a.check(err)
	}
	a.check(w.Close())
	a.check(os.WriteFile(fixturePath(store.Format), zipped.Bytes(), 0o644))
}

// settled takes the results of a request, and lets its work run.
func (a *archive) settled(_ any, err error) {
	a.t.Helper()
	a.check(err)
	a.pass(time.Second)
}

var fixtureImage = api.ImageSpec{URL: "https://images.invalid/os.raw?sig=secret", Checksum: strings.Repeat("a", 64), Tenants: []string{"*"}}

func (a *archive) addFixtureHosts() {
	ctx, by, ref := a.t.Context(), Call{Actor: "fixture"}, a.scope.Ref
	a.settled(a.Hosts().Create(ctx, by, a.scope, api.NewHost{NewMeta: api.NewMeta{Name: "discovered"}, Spec: api.HostSpec{MAC: "52:54:00:00:00:01"}}))
	a.settled(a.Hosts().Create(ctx, by, a.scope, api.NewHost{
		NewMeta: api.NewMeta{Name: "provisioned", Labels: map[string]string{"rack": "r1"}, Annotations: map[string]string{"note": "größer"}},
		Spec:    api.HostSpec{BMC: api.BMC{Address: "fake://provisioned"}, Cleaning: api.CleanFull, BootMode: api.BootLegacy},
		Login:   &fixtureLogin,
	}))
	for name, faults := range map[string]string{
		"registering": "?hang=identify", "inspecting": "?hang=inspect", "available": "", "provisioning": "?hang=deploy",
		"deprovisioning": "?hang=undeploy", "cleaning": "?hang=erase", "quarantined": "?fail=erase:BMCRefused",
		"deleting": "?hang=leave", "rejected": "?fail=identify:CredentialsRejected", "claimed": "",
	} {
		a.add(name, faults)
	}
	order := api.Provision{Image: fixtureImage.URL, Checksum: fixtureImage.Checksum, FirstBoot: api.FirstBoot{UserData: []byte(fixtureUserData)}}
	for _, name := range []string{"provisioning", "provisioned", "deprovisioning"} {
		a.settled(a.Provision(ctx, Call{Preconditions: api.Preconditions{IdempotencyKey: name}}, ref(name), order))
	}
	a.settled(a.Do(ctx, by, ref("deprovisioning"), api.VerbDeprovision))
	for _, name := range []string{"cleaning", "quarantined", "claimed"} {
		a.settled(a.Clean(ctx, by, ref(name), api.Clean{}))
	}
	a.settled(a.Hosts().Delete(ctx, by, ref("deleting"), api.DeleteOptions{}))
	a.bury("gone", "")
	a.bury("abandoned", skipsLeaving)

	log := record.JSON([]api.LogLine{{Seq: 1, At: database.Now(), Text: "the agent is up"}})
	a.check(a.db.Store(ctx, func(tx *rules.Tx) { tx.SaveLog(a.hostNamed("available").UID, log) }))
}

func (a *archive) addFixtureTenancy() {
	ctx, by := a.t.Context(), Call{Actor: "fixture"}
	named := func(name string) api.NewMeta { return api.NewMeta{Name: name} }
	lab := api.Scope{Tenant: "acme", Namespace: "lab"}
	a.settled(a.Tenants().Create(ctx, by, api.Scope{}, api.NewScope{NewMeta: named(lab.Tenant)}))
	a.settled(a.Namespaces().Create(ctx, by, api.Scope{Tenant: lab.Tenant}, api.NewScope{NewMeta: named(lab.Namespace)}))
	a.settled(a.Tokens().Create(ctx, by, api.Scope{}, api.NewToken{NewMeta: named("ci"), Spec: api.TokenSpec{Role: api.RoleUser, Tenant: lab.Tenant}}))
	a.settled(a.Images().Create(ctx, by, a.scope, api.NewImage{NewMeta: named("os"), Spec: fixtureImage}))
	a.settled(a.Images().Create(ctx, by, a.scope, api.NewImage{NewMeta: named("upload"), Spec: api.ImageSpec{Upload: true}}))
	a.settled(a.Pools().Create(ctx, by, a.scope, api.NewPool{NewMeta: named("metal"), Spec: api.PoolSpec{Tenants: map[string]api.Grant{"acme": {Quota: new(2)}}}}))
	for _, name := range []string{"bound", "waiting"} {
		a.settled(a.Claims().Create(ctx, by, lab, api.NewClaim{NewMeta: named(name), Spec: api.ClaimSpec{Image: "default/default/os"}}))
	}
	a.settled(a.Rollouts().Create(ctx, by, lab, api.NewRollout{NewMeta: named("same"), Spec: api.RolloutSpec{Selector: "!none", Claims: true, Image: "default/default/os"}}))
}

// addFixtureProfile leaves one host that has conformed, and one in the middle of a conform.
func (a *archive) addFixtureProfile() {
	ctx, by := a.t.Context(), Call{Actor: "fixture"}
	a.settled(a.Profiles().Create(ctx, by, a.scope, api.NewProfile{NewMeta: api.NewMeta{Name: "golden"}, Spec: api.ProfileSpec{
		BIOS: map[string]string{"smt": "off"}, BIOSPassword: fixtureLogin.Password, SecureBoot: new(true),
		RAID: &api.RAID{Volumes: []api.VolumeSpec{{Name: "os", Level: api.RAID1}}},
	}}))
	for name, faults := range map[string]string{"conformed": "", "conforming": "?hang=change"} {
		a.add(name, faults)
		a.settled(a.Hosts().Patch(ctx, by, a.scope.Ref(name), []byte(`{"spec": {"profile": "golden"}}`)))
		a.settled(a.Conform(ctx, by, a.scope.Ref(name), api.Conform{AllowDataLoss: true}))
	}
	if done, busy := a.hostNamed("conformed").Life, a.hostNamed("conforming").Life; done.Busy() || done.Error != nil || !busy.Unsettled.Staged {
		a.t.Fatalf("the conforms are not where they should be: %+v, %+v", done, busy)
	}
}

// addFixtureHeld leaves a held host that waits to be registered, and an adopted one that is a node.
func (a *archive) addFixtureHeld() {
	ctx, by := a.t.Context(), Call{Actor: "fixture"}
	spec := func(name string) api.HostSpec {
		return api.HostSpec{BMC: api.BMC{Address: "fake://" + name}, Held: true}
	}
	for _, name := range []string{"held", "node"} {
		a.settled(a.Hosts().Create(ctx, by, a.scope, api.NewHost{NewMeta: api.NewMeta{Name: name}, Spec: spec(name)}))
	}
	a.settled(a.Do(ctx, by, a.scope.Ref("node"), api.VerbRegister))
	nodes := a.Nodes(a.scope)
	n := nodes.Find(nodeapi.Key{Kind: nodeapi.ByName, Value: "node"})
	a.settled(nodes.Change(ctx, by, nodeapi.Change{
		Of: n, Spec: *n.Spec, Requests: []nodeapi.Request{{Verb: api.VerbAdopt}}, Record: &fixtureNode, Fields: json.RawMessage(fixtureNodeFields),
	}))
}
