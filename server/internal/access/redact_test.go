package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestAReplyWithNoEntryCannotBeRegistered(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "no entry for api.BMC") {
			t.Errorf("got %s", got)
		}
	}()
	NewRedactor[api.BMC]()
}

func TestATenantIsNotToldWhatADriverSaid(t *testing.T) {
	err := fmt.Errorf("console: %w", &api.Error{Code: api.CodeBMCUnreachable, Message: "bmc.example", FromBMC: true})
	for tenant, want := range map[string]bool{"": true, "acme": false} {
		if got := (Caller{Caller: api.Caller{Tenant: tenant}}).RedactError(err); strings.Contains(got.Error(), "bmc.example") != want {
			t.Errorf("tenant %q got %v", tenant, got)
		}
	}
}

func TestATenantSeesNoFreeTextOfABIOSOrOfItsDriver(t *testing.T) {
	for tenant, want := range map[string]int{"": 2, "acme": 0} {
		who := Caller{Caller: api.Caller{Tenant: tenant}}
		bios := api.BIOS{Attributes: []api.BIOSAttribute{
			{Name: "HttpDev1Uri", Type: api.AttributeString, Value: "http://site.example"}, {Name: "LogicalProc", Type: api.AttributeEnumeration},
		}}
		drift := api.Drift{Items: []api.DriftItem{{Area: api.AreaRAID, Unknown: true, Problem: "bmc.example refused"}}}
		NewRedactor[api.BIOS]()(who, &bios)
		NewRedactor[api.Drift]()(who, &drift)
		if got := fmt.Sprint(bios, drift); strings.Count(got, ".example") != want || !strings.Contains(got, "LogicalProc") || len(drift.Items) != 1 {
			t.Errorf("tenant %q got %s", tenant, got)
		}
	}
}
