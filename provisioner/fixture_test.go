package provisioner

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/runner"
)

var updateFixture = flag.Bool("fixture.update", false, "write the fixture of today's store format, which must not exist")

func fixturePath(format int) string { return fmt.Sprintf("testdata/store-%d.zip", format) }

const (
	shownFile       = "shown.json"
	fixtureUserData = "#cloud-config\nhostname: kept\n"

	fixtureNodeFields = `{"driver":"fake-hardware","extra":{"note":"sealed"}}`
)

var (
	fixtureFiles = []string{databaseFile, keyFile, shownFile}
	fixtureLogin = api.Login{Username: "root", Password: "a password of the fixture"}
	fixtureNode  = nodeapi.Record{
		Node:     api.Node{UUID: "0b1f3c52-7a4e-4d1b-9c55-2f6e8a9d0c11", Name: "metal3~web"},
		Instance: "5d0c7e1a-93b2-4f68-8a47-1c2d3e4f5a6b", Progress: nodeapi.Progress{Asked: "adopt"},
		Ports: []nodeapi.Port{{UUID: "9e8d7c6b-5a49-4382-b716-05f4e3d2c1b0", MAC: "52:54:00:00:00:02", PXE: true, Fields: json.RawMessage(`{"extra":{"a":"b"}}`)}},
	}
)

func fixtureConfig(dir string) Config {
	return Config{DataDir: dir, PowerPoll: 365 * day, Images: images.CacheConfig{Dial: testtool.DialNothing}}
}

func listed[T any](a *archive, r Reader[T]) []T {
	list, err := r.List(api.Scope{}, api.ListOptions{})
	a.check(err)
	return list.Items
}

// shown is every reply of the API, less what only a running daemon knows.
func (a *archive) shown() map[string]any {
	ctx := a.t.Context()
	named := listed(a, a.Images().Reader)
	for i := range named {
		named[i].Status.Progress, named[i].Status.Error = nil, nil
	}
	all := map[string]any{
		"tenants": listed(a, a.Tenants().Reader), "namespaces": listed(a, a.Namespaces().Reader), "tokens": listed(a, a.Tokens().Reader),
		"credentials": listed(a, a.Credentials().Reader), "images": named, "pools": listed(a, a.Pools().Reader),
		"claims": listed(a, a.Claims().Reader), "tombstones": listed(a, a.Tombstones()), "leases": a.Boots().DHCPLeases(),
		"profiles": listed(a, a.Profiles().Reader),
	}
	var err error
	for _, h := range listed(a, a.Hosts().Reader) {
		h.Status.PowerSeenAt = time.Time{}
		all[h.Name] = h
		all[h.Name+" events"], err = a.Events(ctx, h.Ref, 0, 0)
		a.check(err)
		all[h.Name+" logs"], err = a.Logs(ctx, h.Ref, 0, 0)
		a.check(err)
		all[h.Name+" inventory"], _ = a.Inventory(ctx, h.Ref) // which some have not had taken
	}
	for op := range record.Operations.All(a.db.State()) {
		all["operation "+op.ID], err = a.Operation(ctx, op.ID, 0)
		a.check(err)
	}
	all["audit"], err = a.Audit(ctx, 0, 0)
	a.check(err)
	return all
}

// lost lists where decoded JSON differs from what it was. A new field is no loss.
func lost(at string, was, is any) (faults []string) {
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key, value := range was {
			faults = append(faults, lost(at+"/"+key, value, is[key])...)
		}
		return faults
	case []any:
		if is, _ := is.([]any); len(is) == len(was) {
			for i := range was {
				faults = append(faults, lost(fmt.Sprint(at, "/", i), was[i], is[i])...)
			}
			return faults
		}
	}
	if !reflect.DeepEqual(was, is) {
		faults = append(faults, fmt.Sprintf("%s was %v, and is %v", at, was, is))
	}
	return faults
}

func unzipFixture(t *testing.T, path string) (dir string) {
	dir = t.TempDir()
	zipped, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer zipped.Close()
	for _, name := range fixtureFiles {
		data, err := fs.ReadFile(zipped, name)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAKeptStoreOpensWhole(t *testing.T) {
	if *updateFixture {
		if path := fixturePath(store.Format); exists(path) {
			t.Fatalf("%s exists; delete it first, unless it has been released", path)
		}
		synctest.Test(t, makeFixture)
	}
	for format := 1; format < store.Format; format++ {
		if !exists(fixturePath(format)) {
			t.Errorf("%s is missing", fixturePath(format))
		}
	}
	paths, _ := filepath.Glob("testdata/store-*.zip")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkFixture(t, path) })
		})
	}
}

// checkFixtureNode finds the node by each of its keys, and opens its fields.
func (a *archive) checkFixtureNode() {
	nodes := a.Nodes(a.scope)
	for _, key := range fixtureNode.Keys() {
		n := nodes.Find(key)
		if n == nil {
			a.t.Fatalf("no node has the %s %s", key.Kind, key.Value)
		}
		fields, err := nodes.Fields(n)
		a.check(err)
		if string(fields) != fixtureNodeFields || !reflect.DeepEqual(n.Record.Ports, fixtureNode.Ports) || n.Record.Progress != fixtureNode.Progress {
			a.t.Errorf("the node has changed: %+v, %s", n.Record, fields)
		}
	}
}

func checkFixture(t *testing.T, path string) {
	dir := unzipFixture(t, path)
	time.Sleep(2 * time.Minute) // it was made in the virtual clock's first minute
	compared := make(chan struct{})
	cfg := fixtureConfig(dir)
	cfg.adjust = func(parts *runner.Config) { parts.BeforeJob = func(runner.Job) { <-compared } }
	a := openArchive(t, cfg)
	defer func() { a.check(a.Close()) }()
	func() {
		defer close(compared)
		var was, is any
		kept, err := os.ReadFile(filepath.Join(dir, shownFile))
		a.check(err)
		a.check(json.Unmarshal(kept, &was))
		a.check(json.Unmarshal(record.JSON(a.shown()), &is))
		for _, fault := range lost("", was, is) {
			t.Error(fault)
		}
	}()

	h := a.hostNamed("provisioned")
	login, err := a.db.Snapshot().Login(h.Link.Credential)
	a.check(err)
	boot, err := a.db.FirstBoot(t.Context(), h.Running.ID())
	a.check(err)
	if login != fixtureLogin || string(boot.UserData) != fixtureUserData {
		t.Errorf("the sealed login or user data has changed: %s, %q", login.Username, boot.UserData)
	}

	if path != fixturePath(1) { // which is from before nodes
		a.checkFixtureNode()
	}

	// The lifecycle can carry on from every state.
	for _, tenant := range []string{"acme", api.Default} {
		a.settled(a.Tenants().Delete(t.Context(), Call{}, api.Ref{Name: tenant}, api.DeleteOptions{Evict: true, Deadline: time.Hour}))
	}
	a.pass(time.Hour)
	if s := a.db.State(); record.Hosts.Count(s, api.Scope{})+record.Claims.Count(s, api.Scope{})+record.Tenants.Count(s, api.Scope{}) > 0 {
		t.Errorf("the deletes did not finish: %+v", listed(a, a.Tenants().Reader))
	}
}
