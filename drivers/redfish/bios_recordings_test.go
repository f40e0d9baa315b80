//go:build recordings

package redfish

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// Dell's and Supermicro's registries are found under another id, and NVIDIA's with none (F8).
// Supermicro's values are display names (F7).
func TestBIOSOfRecordingsF7F8(t *testing.T) {
	for name, want := range map[string]struct {
		count, readOnly, secrets, unlisted int
		setupMode                          bool
		some                               []string
	}{
		"dell-r750": {455, 224, 10, 1, false, []string{
			"BootMode=Uefi enumeration [Bios Uefi] after [NvmeMode SecureBoot]",
			"EnergyPerformanceBias=MaxPower enumeration [MaxPower BalancedPerformance BalancedEfficiency LowPower] read-only after [SysProfile]",
			"SHA256SetupPassword= secret", "SHA256SetupPasswordSalt= secret", "PasswordStatus=Unlocked enumeration",
			"SystemServiceTag=X25792586C string", "AcPwrRcvryUserDelay=120 integer 120..600",
		}},
		"hpe-dl380a": {300, 22, 0, 1, false, []string{"SecureBootStatus=Disabled enumeration [Enabled Disabled] read-only", "ServerName=DS03-worker string 0..28 unique"}},
		"hpe-dl385":  {277, 38, 0, 1, false, []string{"BootMode=Uefi enumeration [Uefi LegacyBios] after [MicrosoftSecuredCoreSupport SecureBootStatus ServerConfigLockStatus]", "ProductId=P38411-B21 string 0..16 unique"}},
		"lenovo-sr670": {348, 61, 1, 0, false, []string{
			"BootModes_SystemBootMode=UEFIMode enumeration [UEFIMode LegacyMode] after [LegacyBIOS_LegacyBIOS]",
			"MellanoxNetworkAdapter_A088C2C36F6E__Slot15_CHAPSecret= secret",
		}},
		"nvidia-gb200": {403, 0, 0, 2, true, []string{"TPM=Enabled enumeration [Disabled Enabled]"}},
		"supermicro-821ge": {379, 0, 11, 2, true, []string{
			"Hyper_Threading_ALL__F27F=Enable enumeration [Enable Disable]", "SecureBootEnable_0122=false boolean",
			"SHA256PCRBank_0065=XFB9CF7560 enumeration [Disabled Enabled]", "Password_0250= secret",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := recorded(t, "full/"+name).open()
			list, err := h.BIOS(t.Context())
			expect.NoError(t, err)
			var readOnly, secrets, unlisted int
			var lines []string
			for _, a := range list {
				readOnly += 1 - rank(a.ReadOnly)
				secrets += 1 - rank(a.Type == api.AttributeSecret)
				unlisted += 1 - rank(a.Type == api.AttributeEnumeration && !slices.Contains(a.Allowed, a.Value))
				lines = append(lines, summary(a))
				if a.Pending != nil || a.Title == "" || strings.HasSuffix(a.Name, "Tag") && !a.Unique {
					t.Errorf("got %+v", a)
				}
			}
			expect.Equal(t, "attributes, read-only, secret, with a value that is not listed",
				fmt.Sprint(len(list), readOnly, secrets, unlisted), fmt.Sprint(want.count, want.readOnly, want.secrets, want.unlisted))
			for _, line := range want.some {
				attribute, _, _ := strings.Cut(line, "=")
				i := slices.IndexFunc(list, func(a api.BIOSAttribute) bool { return a.Name == attribute })
				expect.Text(t, lines[max(0, i)], line)
			}
			all, _ := json.Marshal(list)
			expect.Equal(t, "shows Dell's hash or salt", strings.Contains(string(all), "XC1D443D4D") || strings.Contains(string(all), "XCB34D3C9B"), false)

			state, err := h.SecureBoot(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "Secure Boot", state, api.SecureBoot{SetupMode: want.setupMode})
		})
	}
}
