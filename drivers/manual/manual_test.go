package manual_test

import (
	"net/url"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/manual"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{Driver: manual.New(), Address: "manual://nuc-1"})
}

func TestAddresses(t *testing.T) {
	for address, endpoint := range map[string]string{
		"manual://NUC/": "manual://nuc", "manual://": "", "manual://nuc:1": "", "manual://rack/1": "", "manual://nuc?mac=1": "",
	} {
		u, _ := url.Parse(address)
		at, err := manual.New().Locate(u)
		if at.Endpoint != endpoint || api.HasCode(err, api.CodeInvalid) != (endpoint == "") {
			t.Errorf("%s: %+v, %v", address, at, err)
		}
	}
}
