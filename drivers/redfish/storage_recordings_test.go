//go:build recordings

package redfish

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// The recordings' serial numbers and durable names are scrambled. Only the DL385's volume has one that still looks like a WWN.
func TestControllersOfRecordings(t *testing.T) {
	const levels = "[0 1 5 6 10 50 60]"
	for name, want := range map[string][]string{
		"dell-r750": nil, "nvidia-gb200": nil, "supermicro-821ge": nil,
		"hpe-dl380a": {
			"DE00A000 HPE MR416i-o Gen11 " + levels + " needsPower",
			"2 MO006400KYDND 6401252745216 OK erasable", "3 MO006400KYDND 6401252745216 OK erasable",
			"4 MO006400KYDND 6401252745216 OK erasable", "5 MO006400KYDND 6401252745216 OK erasable",
			"DE00B000 HPE MR416i-o Gen11 " + levels + " needsPower",
			"2 MO006400KYDND 6401252745216 OK erasable", "3 MO001600KXVYH 1600321314816 OK", "4 MO001600KXVYH 1600321314816 OK",
			"{239 MR Volume 239 1 1599774654464 [3 4]  OK}",
		},
		"hpe-dl385": {
			"DE081000 HPE Smart Array P408i-p SR Gen10 " + levels + " needsPower takesDirect",
			"0 VK000480GZXRF 480103981056 OK", "1 VK000480GZXRF 480103981056 OK",
			"{1 Logical Drive 1 1 480070426624 [0 1] 41133973558995c49522ecf0017d515c OK}",
		},
		"lenovo-sr670": {
			"M.2 M.2 NVMe 2-Bay RAID Kit [1] needsPower takesDirect",
			"Drive.M.2_Bay_0 Micron_7450_MTFDKBA960TFR 960000000000 OK direct", "Drive.M.2_Bay_1 Micron_7450_MTFDKBA960TFR 960000000000 OK direct",
		},
	} {
		t.Run(name, func(t *testing.T) {
			controllers, err := recorded(t, "full/"+name).open().Controllers(t.Context())
			expect.NoError(t, err)
			word := func(is bool, word string) string { return map[bool]string{true: " " + word}[is] }
			var got []string
			for _, c := range controllers {
				got = append(got, fmt.Sprint(c.ID, " ", c.Model, " ", c.Levels)+word(c.Staged, "staged")+word(c.OneAtATime, "oneAtATime")+
					word(c.NeedsPower, "needsPower")+word(c.Fixed, "fixed")+word(c.TakesDirect, "takesDirect"))
				for _, d := range c.Drives {
					got = append(got, fmt.Sprint(d.ID, " ", d.Model, " ", d.SizeBytes, " ", d.Health)+word(d.Rotational, "rotational")+
						word(d.Direct, "direct")+word(d.Foreign, "foreign")+word(d.Spare, "spare")+word(d.Erasable, "erasable"))
				}
				for _, v := range c.Volumes {
					got = append(got, fmt.Sprint(v))
				}
			}
			expect.Equal(t, "controllers", strings.Join(got, "\n"), strings.Join(want, "\n"))
		})
	}
}
