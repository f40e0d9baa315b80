//go:build linux && e2e

package linux

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestNetnsNeighboursAreThoseThatLLDPDAnnounces(t *testing.T) {
	program := testtool.Need(t, "lldpd")
	inNetns(t, api.Network{}, func(l lab) {
		heard := &neighbours{sys: l.sys, log: l.log}
		go heard.listen()
		l.plug("eth0", mac1)
		l.plug("eth1", mac2)
		l.run("link set dev eth0-peer address " + mac3 + " alias to-web1")
		l.run("link set dev eth1-peer alias to-web2")
		l.shows("link show dev eth1-peer", "LOWER_UP")

		dir, err := os.MkdirTemp("", "lldpd") // lldpcli drops its privileges, and a test's own folder is closed to others
		expect.NoError(l, err)
		defer os.RemoveAll(dir)
		expect.NoError(l, os.Chmod(dir, 0o755))
		files{"conf": `configure lldp tx-interval 1
configure lldp portidsubtype ifname
configure system hostname leaf1
configure ports eth0-peer lldp custom-tlv oui 00,80,c2 subtype 1 oui-info 00,2a
`}.write(l.T, tree(dir), "")
		lldpd := exec.CommandContext(l.Context(), program, "-d", "-I", "eth0-peer,eth1-peer", "-C", "eth0-peer", "-u", filepath.Join(dir, "socket"), "-O", filepath.Join(dir, "conf"))
		lldpd.Stderr, lldpd.WaitDelay = l.Output(), 10*time.Second
		lldpd.Cancel = func() error { return lldpd.Process.Signal(syscall.SIGTERM) }
		expect.NoError(l, lldpd.Start())

		list := func() string { return fmt.Sprintf("%+v", heard.list()) }
		l.await(list, fmt.Sprintf("%+v", []api.Neighbour{
			{MAC: mac1, Chassis: mac3, Port: "eth0-peer", PortName: "to-web1", SystemName: "leaf1", VLAN: 42},
			{MAC: mac2, Chassis: mac3, Port: "eth1-peer", PortName: "to-web2", SystemName: "leaf1"},
		}))
		l.shows("maddress show dev eth0", "01:80:c2:00:00:0e")
		expect.NoError(l, lldpd.Cancel())
		l.await(list, "[]")
		_ = lldpd.Wait() // it was told to end
	})
}
