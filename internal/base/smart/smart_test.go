package smart

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/nvme"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func show(d api.DiskHealth, err error) string {
	if err != nil {
		return "error"
	}
	wear := -1
	if d.WearPercent != nil {
		wear = *d.WearPercent
	}
	return fmt.Sprintf("%s|%s|wear %d|%d h|%d errors", d.Health, d.Problem, wear, d.PowerOnHours, d.MediaErrors)
}

func TestNVMe(t *testing.T) {
	for given, want := range map[[2]byte]string{
		{0, 7}:     "OK||wear 7|258 h|3 errors",
		{2, 7}:     "Warning|its temperature is out of range|wear 7|258 h|3 errors",
		{0, 130}:   "Warning|its rated life is used up|wear 130|258 h|3 errors",
		{1 | 2, 0}: "Critical|its spare blocks are running out; its temperature is out of range|wear 0|258 h|3 errors",
	} {
		expect.Equal(t, "health", show(NVMe(func(c nvme.Command) error {
			c.Data[0], c.Data[5], c.Data[128], c.Data[129], c.Data[160] = given[0], given[1], 2, 1, 3
			return nil
		})), want)
	}
}

func TestATA(t *testing.T) {
	descriptor := func(mid, high, status byte) []byte {
		return []byte{0x72, 1, 0, 0x1d, 0, 0, 0, 14, 9, 12, 0, 0, 0, 0, 0, 0, 0, mid, 0, high, 0, status}
	}
	for _, c := range []struct {
		sense               []byte
		rotational, refuses bool
		want                string
	}{
		{sense: descriptor(0x4f, 0xc2, 0x50), want: "OK||wear 12|500 h|9 errors"},
		{sense: descriptor(0xf4, 0x2c, 0x50), rotational: true, want: "Critical|SMART predicts its failure|wear -1|500 h|9 errors"},
		{sense: []byte{0x70, 0, 1, 0, 0x50, 0, 0, 10, 0, 0, 0xf4, 0x2c, 0, 0x1d}, refuses: true, want: "Critical|SMART predicts its failure|wear -1|0 h|0 errors"},
		{sense: descriptor(0x4f, 0xc2, 0x51), refuses: true, want: "error"}, // SMART is off, and the registers are the command's own
		{want: "||wear 12|500 h|9 errors"}, // a controller that returns no registers
	} {
		expect.Equal(t, "health", show(ATA(func(_, data []byte) ([]byte, error) {
			if data == nil {
				return c.sense, nil
			} else if c.refuses {
				return []byte{0x70, 0, 5}, nil
			}
			for i, attribute := range [][]byte{{5, 0, 0, 100, 100, 8}, {197, 0, 0, 100, 100, 1}, {9, 0, 0, 99, 99, 0xf4, 1, 0, 77}, {177, 0, 0, 88}, {233, 0, 0, 100}} {
				copy(data[2+12*i:], attribute)
			}
			return nil, nil
		}, c.rotational)), c.want)
	}
}

func TestSCSI(t *testing.T) {
	for code, want := range map[[2]byte]string{
		{0, 0}:       "OK||wear 4|0 h|0 errors",
		{0x5d, 0x10}: "Critical|it predicts its failure, with the code 5d/10|wear 4|0 h|0 errors",
		{0x5d, 0xff}: "OK||wear 4|0 h|0 errors",
		{0x0b, 0x01}: "Warning|it gives a warning, with the code 0b/01|wear 4|0 h|0 errors",
	} {
		pages := map[byte][]byte{0x2f: {0x2f, 0, 0, 8, 0, 0, 3, 4, code[0], code[1], 30, 0}, 0x11: {0x11, 0, 0, 8, 0, 1, 3, 4, 0, 0, 0, 4}}
		expect.Equal(t, "health", show(SCSI(func(command, data []byte) ([]byte, error) {
			copy(data, pages[command[2]&0x3f])
			return nil, nil
		})), want)
	}
	expect.Equal(t, "a volume that answers with zeros", show(SCSI(func(_, _ []byte) ([]byte, error) { return nil, nil })), "error")
}
