package bmc

import (
	"testing"

	"github.com/hostd-project/hostd/drivers"
)

func TestAMissingCapabilityIsNamedInPlainWords(t *testing.T) {
	if log, light := capabilityName[drivers.EventLogReader](), capabilityName[drivers.Locator](); log != "event log" || light != "locator light" {
		t.Errorf("got %q and %q", log, light)
	}
}
