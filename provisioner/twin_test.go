package provisioner

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestVolumesWithOneIdentityAreTwins(t *testing.T) {
	root, twin, other := api.Disk{WWN: "0x6001", BusPath: "a"}, api.Disk{WWN: "0x6001", BusPath: "b"}, api.Disk{WWN: "0x6002", BusPath: "c"}
	if !hasTwin(&root, []api.Disk{twin, other, root}) || hasTwin(&root, []api.Disk{root, other}) || hasTwin(nil, []api.Disk{root, twin}) {
		t.Error("want a twin only where two disks share the root disk's identity")
	}
}
