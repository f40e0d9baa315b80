//go:build linux

package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestGPUsAreToldFromTheBMCsVGA(t *testing.T) {
	sys := tree(t.TempDir())
	for i, d := range [][3]string{
		{"030000", "1a03", "2000"}, {"030000", "102b", "0536"}, {"030200", "10de", "2331"}, {"120000", "1002", "74a1"}, {"040300", "10de", "22ba"},
		{"060400", "8086", "347a"}, {"088000", "8086", "344c"}, {"020000", "15b3", "1021"}, {"020000", "15b3", "101e"},
	} {
		files{"class": "0x" + d[0] + "\n", "vendor": "0x" + d[1] + "\n", "device": "0x" + d[2] + "\n"}.write(t, sys, fmt.Sprintf("%s/0000:0%d:00.0", pciDevices, i))
	}
	files{"0000:08:00.0/physfn": "->parent"}.write(t, sys, pciDevices)
	var got []string
	for _, d := range sys.pci() {
		got = append(got, fmt.Sprint(d.Class, " ", d.VendorID, " ", d.GPU))
	}
	expect.Equal(t, "devices", fmt.Sprint(got),
		"[display 1a03 false display 102b false display 10de true accelerator 1002 true other 10de false network 15b3 false]")
}

func TestDIMM(t *testing.T) {
	s := make([]byte, 0x28)
	s[0], s[1], s[0x10], s[0x12], s[0x17], s[0x18], s[0x1a] = 17, 0x28, 1, 0x22, 2, 9, 3
	for at, value := range map[int]uint16{0x0c: 16384, 0x15: 5600, 0x20: 4800} {
		binary.LittleEndian.PutUint16(s[at:], value)
	}
	got := dimms(append(s, "A1\x00Maker\x00M321  \x00\x00"...))
	expect.Equal(t, "modules", len(got), 1)
	expect.Equal(t, "module", got[0], api.DIMM{Slot: "A1", SizeBytes: 16 << 30, Type: "DDR5", SpeedMTs: 4800, Manufacturer: "Maker", PartNumber: "M321"})
}

func TestHungHealthQueryIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := make(chan struct{})
		r := &healthReader{log: &console{out: io.Discard}, ask: func(d api.Disk) (api.DiskHealth, error) {
			switch d.Name {
			case "hangs":
				<-mended
			case "fails":
				return api.DiskHealth{}, errors.New("refused")
			case "crashes":
				panic("a bug")
			}
			return api.DiskHealth{Health: api.HealthOK}, nil
		}}
		read := func(want string, wait time.Duration) {
			t.Helper()
			got, began := "", time.Now()
			for _, d := range r.read(t.Context(), []api.Disk{{Name: "hangs"}, {Name: "fails"}, {Name: "crashes"}, {Name: "works"}}) {
				got += d.Name + "=" + d.Health + " "
			}
			expect.Equal(t, "verdicts", got, want)
			expect.Equal(t, "wait", time.Since(began), wait)
		}
		read("hangs= works=OK ", healthWait)
		read("hangs= works=OK ", 0)
		close(mended)
		synctest.Wait()
		read("hangs=OK works=OK ", 0)
	})
}

func TestNeighboursAreAwaitedLimitedAndForgotten(t *testing.T) {
	sys := tree(t.TempDir())
	files{"type": "1", "address": "52:54:00:00:00:01", "carrier": "1", "device/x": "", "ifindex": "2"}.write(t, sys, "sys/class/net/eth0")
	synctest.Test(t, func(t *testing.T) {
		n := &neighbours{sys: sys, log: &console{out: io.Discard}}
		announce := func(port, ttl byte) { n.hear(2, []byte{2, 2, 7, 's', 4, 2, 7, port, 6, 2, 0, ttl}) }
		waits := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			n.await(t.Context())
			expect.Equal(t, "wait", time.Since(began).Truncate(time.Second), want)
		}
		n.scan()
		time.Sleep(10 * time.Second)
		waits(lldpWait - 10*time.Second)
		waits(0)

		for port := range byte(20) {
			announce('a'+port, 120)
		}
		expect.Equal(t, "after a flood", len(n.list()), maxNeighbours)
		announce('a', 0)
		expect.Equal(t, "after a goodbye", n.list()[0], api.Neighbour{MAC: "52:54:00:00:00:01", Chassis: "s", Port: "b"})
		time.Sleep(2 * time.Minute)
		expect.Equal(t, "after their time", len(n.list()), 0)

		announce('a', 120)
		for _, carrier := range []string{"0", "1"} {
			files{"carrier": carrier}.write(t, sys, "sys/class/net/eth0")
			n.scan()
		}
		expect.Equal(t, "after the link was lost", len(n.list()), 0)
		time.AfterFunc(5*time.Second, func() { announce('z', 120) })
		waits(5 * time.Second)
	})
}
