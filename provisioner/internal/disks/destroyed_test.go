package disks

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestAWipeDoesNotMissWhatAConformDestroyed(t *testing.T) {
	first, second := api.Disk{Name: "/dev/sda", WWN: "naa.6001", SizeBytes: 1000}, api.Disk{Name: "/dev/sdb", WWN: "naa.6002", SizeBytes: 1000}
	made := api.Disk{Name: "/dev/sda", WWN: "naa.6003", SizeBytes: 2000}
	result := &agentapi.Result{Inventory: &api.Inventory{Disks: []api.Disk{made}}, Wiped: []agentapi.WipedDisk{{Disk: made}}}
	check := func(known []api.Disk, destroyed api.Volume) error {
		return CheckWipe(&record.Host{Written: &first, Destroyed: []api.DataLoss{{Volume: &destroyed}}}, result, known)
	}
	expect.NoError(t, check([]api.Disk{first}, api.Volume{WWN: "6001"}))
	expect.Code(t, check([]api.Disk{first}, api.Volume{WWN: "6002", SizeBytes: 1000}), api.CodeDiskFailed, "/dev/sda")
	// F19: a volume with no WWN accounts for one disk of its size, and no more.
	expect.NoError(t, check([]api.Disk{first}, api.Volume{SizeBytes: 1001}))
	expect.Code(t, check([]api.Disk{first, second}, api.Volume{SizeBytes: 1001}), api.CodeDiskFailed, "/dev/sdb")
}
