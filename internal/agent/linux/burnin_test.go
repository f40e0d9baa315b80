//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestBurnInHardware(t *testing.T) {
	sys := tree(t.TempDir())
	write := func(name, text string) {
		expect.NoError(t, os.MkdirAll(filepath.Dir(sys.path(name)), 0o700))
		expect.NoError(t, os.WriteFile(sys.path(name), []byte(text), 0o600))
	}
	write("proc/interrupts", "      CPU0 CPU1\n MCE:    1    2   Machine check exceptions\n MCP:   70   70   Machine check polls\n")
	write("sys/devices/system/edac/mc/mc0/ce_count", "5\n")
	counts := sys.errorCounts()
	expect.Equal(t, "machine checks", counts["machine checks"], 3)
	expect.Equal(t, "corrected errors", counts["corrected memory errors on mc0"], 5)

	write("proc/meminfo", "MemTotal: 20000000 kB\nMemAvailable: 10485760 kB\n")
	expect.Equal(t, "spare memory", sys.spareMemory(), 9<<30)
	write("proc/meminfo", "MemAvailable: 133120 kB\n")
	words, release, err := sys.takeMemory()
	expect.NoError(t, err)
	expect.Equal(t, "bytes taken on a small machine", 8*len(words), 2<<20)
	release()

	write("dev/sda", "data")
	disk, err := sys.burnInHardware().OpenDisk(api.Disk{Name: "/dev/sda"})
	expect.NoError(t, err)
	defer disk.Close()
	expect.Equal(t, "the disk can be changed", disk.(*os.File).Truncate(0) == nil, false)
}
