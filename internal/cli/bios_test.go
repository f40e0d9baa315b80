package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestHostBIOSShowsWhatIsPending(t *testing.T) {
	newStub(t, func(*http.Request) any {
		return api.BIOS{SecureBoot: &api.SecureBoot{NextBoot: true}, Attributes: []api.BIOSAttribute{
			{Name: "AssetTag", Value: "r4", Pending: new("")}, {Name: "LogicalProc", Value: "Enabled", Pending: new("Disabled")}, {Name: "MemTest", Value: "Enabled"},
		}}
	})
	const pending = `NAME VALUE PENDING PORTABLE TAKES AssetTag r4 "" - - LogicalProc Enabled Disabled - -`
	for line, want := range map[string]string{"host bios a": pending + " MemTest Enabled - - -", "host bios a --pending": pending} {
		got := hostctl(t, app{}, line)
		got.want(t, 0, "Secure Boot is off, on after the next start")
		expect.Equal(t, line, strings.Join(strings.Fields(got.stdout), " "), want)
	}
}
