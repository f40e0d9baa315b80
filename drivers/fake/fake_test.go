package fake_test

import (
	"testing"

	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/fake"
)

func TestConformance(t *testing.T) {
	for name, address := range map[string]string{"backend": "fake://a", "no-agent": "fake://a?no-agent"} {
		t.Run(name, func(t *testing.T) { drivertest.Run(t, drivertest.Subject{Driver: fake.New(), Address: address}) })
	}
}
