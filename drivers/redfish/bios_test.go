package redfish

import (
	"fmt"

	"github.com/hostd-project/hostd/api"
)

// summary puts an attribute on one line.
func summary(a api.BIOSAttribute) string {
	line := fmt.Sprintf("%s=%s %s", a.Name, a.Value, a.Type)
	if a.Allowed != nil {
		line += fmt.Sprint(" ", a.Allowed)
	}
	if a.Min != nil {
		line += fmt.Sprint(" ", *a.Min, "..")
	}
	if a.Max != nil {
		line += fmt.Sprint(*a.Max)
	}
	if a.ReadOnly {
		line += " read-only"
	}
	if a.Unique {
		line += " unique"
	}
	if a.DependsOn != nil {
		line += fmt.Sprint(" after ", a.DependsOn)
	}
	if a.Pending != nil {
		line += " pending " + *a.Pending
	}
	return line
}
