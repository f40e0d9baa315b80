package disks

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestAWipeCountsOnlyForEveryDisk(t *testing.T) {
	a, b := api.Disk{Name: "/dev/sda", Serial: "A1"}, api.Disk{Name: "/dev/sdb", Serial: "B2"}
	renamed := api.Disk{Name: "/dev/sdz", Serial: "B2"}
	controller := []api.IgnoredDisk{{Name: "/dev/sr0"}, {Name: "pci-1", Opaque: true}}
	starting := []api.IgnoredDisk{{Name: "pci-1", Reason: "still starting", Opaque: true, Starting: true}}
	for name, c := range map[string]struct {
		host               record.Host
		known, seen, wiped []api.Disk
		ignored            []api.IgnoredDisk
		want               string
	}{
		"all wiped":                    {known: []api.Disk{a, b}, seen: []api.Disk{a, renamed}, wiped: []api.Disk{a, renamed}},
		"no report":                    {seen: []api.Disk{a}, want: "without a report"},
		"one passed over":              {seen: []api.Disk{a, b}, wiped: []api.Disk{a}, want: "/dev/sdb"},
		"not even if accepted":         {host: record.Host{AcceptMissingDisks: true}, seen: []api.Disk{a, b}, wiped: []api.Disk{a}, want: "/dev/sdb"},
		"one gone":                     {known: []api.Disk{a, b}, seen: []api.Disk{a}, wiped: []api.Disk{a}, want: "--accept-missing-disks"},
		"the root disk gone":           {host: record.Host{Written: &b}, seen: []api.Disk{a}, wiped: []api.Disk{a}, want: "B2"},
		"a mirror's half gone":         {host: record.Host{Written: &a, Halves: []api.Disk{a, b}}, seen: []api.Disk{a}, wiped: []api.Disk{a}, want: "B2"},
		"both halves wiped":            {host: record.Host{Written: &a, Halves: []api.Disk{a, b}}, seen: []api.Disk{a, b}, wiped: []api.Disk{a, b}},
		"one gone and accepted":        {host: record.Host{AcceptMissingDisks: true}, known: []api.Disk{a, b}, seen: []api.Disk{a}, wiped: []api.Disk{a}},
		"a driver missing":             {seen: []api.Disk{a}, wiped: []api.Disk{a}, ignored: controller, want: "pci-1"},
		"slow, though accepted before": {host: record.Host{EmptyControllers: []string{"pci-1"}}, seen: []api.Disk{a}, wiped: []api.Disk{a}, ignored: starting, want: "still starting"},
		"known to be empty":            {host: record.Host{EmptyControllers: []string{"pci-1"}}, seen: []api.Disk{a}, wiped: []api.Disk{a}, ignored: controller},
	} {
		result := &agentapi.Result{Inventory: &api.Inventory{Disks: c.seen, Ignored: c.ignored}}
		for _, disk := range c.wiped {
			result.Wiped = append(result.Wiped, agentapi.WipedDisk{Disk: disk})
		}
		err := CheckWipe(&c.host, result, c.known)
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestSlowStorageIsNeverAcceptedForGood(t *testing.T) {
	inv := &api.Inventory{Ignored: []api.IgnoredDisk{{Name: "slow", Opaque: true, Starting: true}, {Name: "driverless", Opaque: true}}}
	report, err := Report(&record.Host{EmptyControllers: OpaqueControllers(inv)}, &agentapi.Result{Inventory: inv})
	if err != nil || len(report.Seen) != 1 || report.Seen[0].Name != "slow" {
		t.Errorf("got %+v, %v; want the slow one to stand for unknown disks", report, err)
	}
}

func TestVolumesWithOneIdentityAreTwins(t *testing.T) {
	root, twin, other := api.Disk{WWN: "0x6001", BusPath: "a"}, api.Disk{WWN: "0x6001", BusPath: "b"}, api.Disk{WWN: "0x6002", BusPath: "c"}
	if !HasTwin(&root, []api.Disk{twin, other, root}) || HasTwin(&root, []api.Disk{root, other}) || HasTwin(nil, []api.Disk{root, twin}) {
		t.Error("want a twin only where two disks share the root disk's identity")
	}
}
