package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/metal3test"
)

func metal3Pause() { time.Sleep(25 * time.Millisecond) }

// cluster is a site that a model of Metal3's operator drives, as from the same pod. machine is the first, and bmh its BareMetalHost.
// That machine starts with a stranger's data on its disks, so that a wipe can be told from none.
type cluster struct {
	*site
	*metal3test.Operator
	t       *testing.T
	machine *sim.Host
	bmh     *metal3test.Host
}

func startCluster(t *testing.T, rack sim.Config) *cluster {
	t.Helper()
	if rack.Disks == nil && rack.RAID == "" {
		rack.Disks = []int64{smallDisk}
	}
	c := &cluster{site: newSite(t, rack), t: t}
	c.machine = c.rack.Hosts[0]
	c.bmh = c.describe(c.machine)
	if rack.RAID == "" {
		for _, disk := range c.machine.Disks {
			storeData(t, disk)
		}
	}
	c.serve()
	return c
}

// serve starts the site's daemon, and an operator for it.
func (c *cluster) serve() {
	address := freePort(c.t)
	c.flags = []string{"--ironic-listen", address, "--ironic-auth", "none"}
	c.start()
	transport := &http.Transport{}
	c.t.Cleanup(transport.CloseIdleConnections)
	c.Operator = metal3test.New(c.t, "http://"+address+"/v1/", transport, metal3Pause)
}

// serveFromAfar starts the daemon again with TLS and logins, and gives the operator a token.
func (c *cluster) serveFromAfar() {
	c.stop()
	address := freePort(c.t)
	c.flags = []string{"--ironic-listen", address}
	c.start()
	token, roots := strings.TrimSpace(c.ctl("token", "create", "metal3", "--role", "admin")), x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(c.dir, "api-cert.pem")))(c.t))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	c.t.Cleanup(transport.CloseIdleConnections)
	// Go's client sends the login in a URL by basic auth.
	c.Operator = metal3test.New(c.t, "https://metal3:"+token+"@"+address+"/v1/", transport, metal3Pause)
}

// replaceDaemon gives the rack to a daemon that knows nothing of it, as a move from Ironic does.
func (c *cluster) replaceDaemon() {
	c.stop()
	c.daemon = newDaemon(c.t)
	check(c.t, sim.BuildRamdisk(filepath.Join(c.dir, "ramdisks", "default")))
	c.rack.SetBootURL("http://" + c.boot)
	c.serve()
}

func (*cluster) describe(h *sim.Host) *metal3test.Host {
	return &metal3test.Host{Spec: metal3test.Spec{
		Name: h.Name, UID: uuid.NewString(), BMC: h.BMC, Username: sim.Username, Password: h.Login().Password.Reveal(), BootMAC: h.MAC,
	}}
}

// hostName is that of the host which the daemon makes of the first BareMetalHost.
func (c *cluster) hostName() string { return "metal3-" + c.bmh.Name }

func (c *cluster) wantImage() {
	c.bmh.Online = true
	c.bmh.Image = metal3test.Image{URL: c.imageURL, ChecksumType: "sha256", Checksum: strings.TrimPrefix(c.checksum, "sha256:"), Format: "raw"}
}

// deploy takes the first machine to a running OS.
func (c *cluster) deploy() {
	c.t.Helper()
	boots := c.machine.Counters().DiskBoots
	c.wantImage()
	c.Settle(c.bmh, metal3test.Provisioned)
	eventually(c.t, "the OS boots", func() bool { return c.machine.Counters().DiskBoots > boots })
	if !c.holdsImage(c.machine.Disks[0]) {
		c.t.Fatal("the disk does not hold the image")
	}
}

// remove deletes the first BareMetalHost, and waits until hostd has forgotten its host too.
func (c *cluster) remove() {
	c.t.Helper()
	c.bmh.Deleted = true
	c.Settle(c.bmh, metal3test.Gone)
	c.awaitNoHost()
}

func (c *cluster) awaitNoHost() {
	c.t.Helper()
	eventually(c.t, "the host has gone", func() bool {
		_, err := c.client.Hosts(home).Get(c.t.Context(), c.hostName())
		return api.HasCode(err, api.CodeNotFound)
	})
}

func (c *cluster) untilFailure(h *metal3test.Host, n int) {
	c.t.Helper()
	c.Until(h, fmt.Sprintf("%d failures are counted", n), func() bool { return len(h.Failures) >= n })
}

func (c *cluster) untilNodeIs(state nodes.ProvisionState, also func() bool) {
	c.t.Helper()
	c.Until(c.bmh, "the node is in "+string(state), func() bool {
		n := c.Node(c.bmh)
		return n != nil && n.ProvisionState == string(state) && also()
	})
}

// wantFailures checks how many failures the operator has counted, and what the first says.
func (c *cluster) wantFailures(h *metal3test.Host, n int, parts ...string) {
	c.t.Helper()
	if len(h.Failures) != n {
		c.t.Fatalf("want %d failures, got %d: %q", n, len(h.Failures), h.Failures)
	}
	if n > 0 {
		expect.Text(c.t, h.Failures[0], parts...)
	}
}

// watch returns a check that the first machine has not been switched, started or written to since.
func (c *cluster) watch() func(when string) {
	type wear struct {
		power                          api.Power
		switches, posts, inserts, disk int
	}
	look := func() wear {
		n := c.machine.Counters()
		return wear{c.machine.Power(), n.PowerOns + n.PowerOffs, n.POSTs, n.Inserts, n.DiskWrites}
	}
	before := look()
	return func(when string) {
		c.t.Helper()
		if now := look(); now != before {
			c.t.Fatalf("%s the machine went from %+v to %+v", when, before, now)
		}
	}
}

func (c *cluster) wantWipes(n int) {
	c.t.Helper()
	expect.Equal(c.t, "wipes", c.machine.Counters().Wipes, n)
}
