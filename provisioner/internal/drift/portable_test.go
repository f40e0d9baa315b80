package drift

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestPortableNamesOfCisco(t *testing.T) {
	for name, want := range map[string]string{"IntelVT": "virtualization", "IntelHyperThread": "smt", "SrIov": "sriov", "IntelVTD": "iommu", "TPMControl": "tpm"} {
		if got := WithPortableNames([]api.BIOSAttribute{{Name: name, Value: "Enabled"}})[0]; got.Portable != want || got.PortableValue != "on" {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
