//go:build linux

package linux

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestOnlyInitWithATokenWrites(t *testing.T) {
	sys := tree(t.TempDir())
	addDisk(t, sys, "vda", pciRoot+"0000:00:04.0/virtio1", nil)
	files{"dev/vda": strings.Repeat("x", 1<<20)}.write(t, sys, "")
	m := &machine{sys: sys, devices: newDevices(sys, nil, nil), namespaces: newNamespaces(sys), token: "token"}
	inv, err := m.Inventory(t.Context())
	if err != nil || len(inv.Disks) != 1 {
		t.Fatal(inv, err)
	}
	if _, err := m.OpenDisk(inv.Disks[0]); !api.HasCode(err, api.CodeForbidden) {
		t.Errorf("OpenDisk: %v", err)
	}
	_, _, err = m.Attach(t.Context(), inv.Disks[0])
	expect.Code(t, err, api.CodeForbidden)
	expect.Code(t, m.SetBootEntry(agent.BootEntry{}), api.CodeForbidden)
	if mayWrite(true, "") == nil || mayWrite(true, "token") != nil {
		t.Error("PID 1 must be let through with a token, and only then")
	}
}

func TestReadBootConfig(t *testing.T) {
	sys := tree(t.TempDir())
	files{"good": `{"token":"hunter2","later":1}`, "empty": `{}`, "cut": `{"token":"hunter2`}.write(t, sys, "")
	if config, err := readBootConfig(sys.path("good")); err != nil || config.Token != "hunter2" {
		t.Errorf("good: %v", err)
	}
	for _, name := range []string{"empty", "cut", "absent"} {
		if _, err := readBootConfig(sys.path(name)); err == nil || !strings.Contains(err.Error(), "no token") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestConsole(t *testing.T) {
	var out bytes.Buffer
	log := &console{out: &out, prefix: "<3>"}
	log.printf("a\x1b[2J\n<0>b")
	if want := "<3>hostagent: a [2J\n<3>hostagent: <0>b\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
	log.survive("a job", func() { panic("oops") })
	if lines := log.backlog(); len(lines) != 2 || !strings.HasPrefix(lines[1], "a job crashed: oops") {
		t.Errorf("backlog: %q", lines)
	}
}

// backlog returns the lines that wait for the daemon.
func (c *console) backlog() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lines)
}
