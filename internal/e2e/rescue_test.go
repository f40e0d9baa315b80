package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
)

// rescueFiles serves an ISO, a kernel and an initrd, and one checksum file for them all.
type rescueFiles struct {
	url   string
	files map[string][]byte
}

func serveRescueFiles(t *testing.T) rescueFiles {
	iso, kernel := make([]byte, 2*mib), make([]byte, 5001)
	copy(iso[16*2048:], "\x01CD001")
	copy(kernel[0x202:], "HdrS")
	// As in many distributions' initrds, one archive follows another. Expanding it as an image would fail.
	var initrd bytes.Buffer
	z := gzip.NewWriter(&initrd)
	must(z.Write([]byte("the first archive")))(t)
	check(t, z.Close())
	initrd.WriteString("070701 the second archive")

	r := rescueFiles{files: map[string][]byte{"live.iso": iso, "vmlinuz": kernel, "initrd.gz": initrd.Bytes()}}
	var sums []byte
	for name, data := range r.files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
	}
	r.files["SHA256SUMS"] = sums
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = w.Write(r.files[request.URL.Path[1:]])
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/"
	return r
}

// from returns the flags that name a file by its URL.
func (r rescueFiles) from(flag, file string, more ...string) []string {
	return append([]string{flag, r.url + file, "--checksum", r.url + "SHA256SUMS"}, more...)
}

func (r rescueFiles) rescue(h *sim.Host, file string, more ...string) []string {
	return append([]string{"host", "rescue", h.Name, "--wait"}, r.from("--image", file, more...)...)
}

func (r rescueFiles) checkServed(t *testing.T, url, file string) {
	t.Helper()
	if status, body := fetch(t, url); status != http.StatusOK || !bytes.Equal(body, r.files[file]) {
		t.Fatalf("%s is served with status %d and %d bytes, want its %d", file, status, len(body), len(r.files[file]))
	}
}

func checkRevoked(t *testing.T, url string) {
	t.Helper()
	if status, _ := fetch(t, url); status != http.StatusNotFound {
		t.Errorf("a URL that should be dead gets status %d", status)
	}
}

// wantBoots waits until a machine has started a live system and its disk so many times.
func wantBoots(t *testing.T, h *sim.Host, live, disk int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s has had %d live boots and %d from disk", h.Name, live, disk), func() bool {
		c := h.Counters()
		return c.LiveBoots == live && c.DiskBoots == disk
	})
}

func TestRescueWithAnISO(t *testing.T) {
	t.Parallel()
	s, files := startSite(t, sim.Config{Disks: []int64{smallDisk}}), serveRescueFiles(t)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.expect(1, "only a provisioned host", files.rescue(h, "live.iso")...)
	s.ctl(s.provision(h, "--root-disk", "devicePath=/dev/sda", "--hostname", "web", "--ready", "phone-home", "--wait")...)
	wantBoots(t, h, 0, 1)
	disk, before, deployment := readDisk(t, h.Disks[0], smallDisk), h.Counters(), s.host(h.Name).Status.Deployment

	s.expect(1, "ChecksumMismatch", files.rescue(h, "live.iso", "--checksum", s.checksum)...)
	if advice := s.ctl("host", "explain", h.Name); !strings.Contains(advice, "host rescue") || strings.Contains(advice, "rebuild") {
		t.Errorf("the advice after a bad rescue image must not be to overwrite the disk:\n%s", advice)
	}
	s.expect(1, "not an ISO 9660", files.rescue(h, "vmlinuz")...)
	s.expect(1, "use an image of the kind live-iso", files.rescue(h, "vmlinuz", "--initrd", files.url+"initrd.gz")...)
	s.expect(1, "go only with a kernel", files.rescue(h, "live.iso", "--kernel-args", "quiet")...)
	s.expect(1, "only ever written", "host", "rescue", h.Name, "--image", s.namedImage())
	s.expect(1, "not in a rescue", "host", "unrescue", h.Name)
	s.expect(2, "can read and change every disk", append([]string{"host", "rescue", "-l", "!none"}, files.from("--image", "live.iso")...)...)
	if h.Counters().PowerOffs != before.PowerOffs || h.Power() != api.PowerOn {
		t.Fatal("a rescue that was refused has stopped the OS")
	}

	s.ctl(files.rescue(h, "live.iso")...)
	wantBoots(t, h, 1, 1)
	first := h.Media()
	files.checkServed(t, first, "live.iso")
	checkRevoked(t, strings.Replace(first, "/rescue.iso", "0/rescue.iso", 1))
	checkRevoked(t, strings.Replace(first, "/rescue.iso", "/vmlinuz", 1))
	s.wantOutput(s.ctl("host", "list"), "provisioned", "rescue with")
	s.wantOutput(s.ctl("host", "explain", h.Name), "in a rescue", "host unrescue")
	s.expect(1, "in a rescue", "host", "rebuild", h.Name)

	inserts := h.Counters().Inserts
	if s.ctl("host", "power", h.Name, "on", "--wait"); h.Counters().Inserts != inserts {
		t.Error("a power-on has changed the ISO under the running live system")
	}

	s.kill()
	s.start()
	s.ctl("host", "power", h.Name, "reboot", "--wait")
	wantBoots(t, h, 2, 1)
	s.ctl("host", "power", h.Name, "off", "--wait")
	check(t, h.SetPower(api.PowerOn)) // the machine's own button
	wantBoots(t, h, 3, 1)

	s.ctl(append([]string{"image", "add", "tools", "--kind", "live-iso"}, files.from("--url", "live.iso")...)...)
	s.ctl("host", "rescue", h.Name, "--image", "tools", "--hard", "--wait")
	wantBoots(t, h, 4, 1)
	second := h.Media()
	checkRevoked(t, first)
	if got := s.host(h.Name).Status.Rescue; got == nil || got.Image != "tools" || got.ImageKind != api.ImageLiveISO {
		t.Errorf("the second rescue is shown as %+v", got)
	}
	if got := s.host(h.Name).Status.OS; got != nil {
		t.Errorf("during the rescue the OS is shown as %+v", got)
	}

	s.ctl("host", "unrescue", h.Name, "--wait")
	wantBoots(t, h, 4, 2)
	checkRevoked(t, second)
	status := s.host(h.Name).Status
	if status.Rescue != nil || status.OS == nil || status.Deployment.Hostname != deployment.Hostname || h.Media() != "" || h.Override().Device != drivers.DeviceDisk {
		t.Errorf("after the rescue: %+v, with %q and %+v", status, h.Media(), h.Override())
	}
	if h.Counters().AgentBoots != before.AgentBoots || !bytes.Equal(readDisk(t, h.Disks[0], smallDisk), disk) {
		t.Error("the rescue has booted the agent, or changed the disk")
	}
}

func TestRescueOfAnAdoptedHostByHTTPBoot(t *testing.T) {
	t.Parallel()
	s, files := startSite(t, sim.Config{PoweredOn: true}), serveRescueFiles(t)
	h := s.rack.Hosts[0]
	h.BMC = h.HTTPBMC
	check(t, os.RemoveAll(filepath.Join(s.dir, "ramdisks")))
	s.ctl(s.add(h, "--adopt")...)
	s.ctl(files.rescue(h, "live.iso")...)
	wantBoots(t, h, 1, 1)
	s.ctl("tenant", "create", "acme")
	s.expect(1, "is in a rescue", "host", "move", h.Name, "--to", "acme/default")
	s.expect(1, "is in a rescue", "claim", "create", "mine", "--tenant", "acme", "--host", h.Name, "--adopt")
	s.ctl("host", "unrescue", h.Name, "--wait")
	wantBoots(t, h, 1, 2)
	if status := s.host(h.Name).Status; !status.Adopted || h.Override().Device != drivers.DeviceDisk {
		t.Errorf("after the rescue: %+v, with %+v", status, h.Override())
	}
}

func TestRescueOfAClaimFromTheNetwork(t *testing.T) {
	t.Parallel()
	files, address := serveRescueFiles(t), freePort(t)
	e := estate{startSite(t, sim.Config{BMC: sim.IPMI, Disks: []int64{smallDisk}}, "--listen", address, "--tenant-image-url", files.url, "--discovery")}
	h := e.rack.Hosts[0]
	e.furnish()
	host := enrolment(h)
	host.Spec.MAC = h.MAC
	e.stock(host)
	e.await(e.claim(claimFor("web")))
	wantBoots(t, h, 0, 1)
	token := must(e.client.Tokens().Create(t.Context(), api.NewToken{NewMeta: called("ci"), Spec: api.TokenSpec{Role: api.RoleUser, Tenant: borrower.Tenant}}, anyway))(t)
	login := []string{"--server", "https://" + address, "--ca-cert", filepath.Join(e.dir, "api-cert.pem"), "--token-file", saveAs(t, t.TempDir(), "token", token.Status.Secret.Reveal())}
	tenant := func(verb string, more ...string) []string {
		return slices.Concat([]string{"claim", verb, "web"}, more, login)
	}
	owner := func(args ...string) []string { return append(args, "--tenant", lender.Tenant, "-n", lender.Namespace) }
	kernel := func(more ...string) []string {
		return tenant("rescue", files.from("--image", "vmlinuz", append([]string{"--wait", "--initrd", files.url + "initrd.gz"}, more...)...)...)
	}

	e.ctl(owner(append([]string{"image", "add", "tools", "--wait", "--share", borrower.Tenant, "--kernel-args", "console=ttyS0",
		"--initrd", files.url + "initrd.gz?signature=hidden"}, files.from("--url", "vmlinuz")...)...)...)
	e.ctl(owner("image", "set", "tools", "--kernel-args", "console=ttyS1", "--wait")...)
	if shown := e.ctl(owner("image", "get", "tools", "-o", "json")...); strings.Contains(shown, "hidden") || !strings.Contains(shown, `"netboot"`) {
		t.Errorf("the image is shown as %s", shown)
	}
	e.expect(1, "cannot be provisioned", tenant("rebuild", "--image", "tools")...)
	e.expect(1, "give the URL of a kernel with --initrd", tenant("rescue", files.from("--image", "live.iso")...)...)
	e.expect(1, "the initrd: tenants may not fetch", kernel("--initrd", e.imageURL)...)
	e.expect(1, "ChecksumMismatch", kernel("--initrd-checksum", e.checksum)...)
	e.expect(1, "not a Linux kernel", kernel("--image", files.url+"initrd.gz")...)
	for _, args := range []string{"quiet || shell", "a && b", "a ; b", "a #b", "a=${net0/ip}", "a';halt'", `a\`, "--name=x", "a=\x1b"} {
		e.expect(1, "kernel argument", kernel("--kernel-args", args)...)
	}
	e.expect(1, "longer than 1024", kernel("--kernel-args", strings.Repeat("a", 1025))...)
	e.wantOutput(e.ctl(owner("image", "list")...), "netboot")
	e.wantOutput(e.ctl(append([]string{"offer", "list"}, login...)...), "netboot")
	e.expect(1, "use `hostctl claim unrescue ", owner("host", "unrescue", h.Name)...)
	e.expect(1, "use `hostctl claim rescue ", owner("host", "rescue", h.Name, "--image", "tools")...)
	e.expect(1, "may not", slices.Concat([]string{"host", "boot-once", h.Name, "setup"}, login)...)
	wantBoots(t, h, 0, 1)

	e.wantOutput(e.ctl(tenant("rescue", "--image", "tools", "--kernel-args", "ds=nocloud;s=http://x/?a&b\nshell", "--wait")...), "rescue with tools")
	wantBoots(t, h, 1, 1)
	e.wantOutput(e.ctl(tenant("get")...), "provisioned", "tools, netboot")
	e.wantOutput(e.ctl(tenant("explain")...), "in a rescue", "claim unrescue")
	script := func(path string) string {
		_, body := fetch(t, "http://"+e.boot+path)
		return string(body)
	}
	ipxe, grub := script("/ipxe/"+h.MAC), script("/grub/machine/"+h.MAC+",x86_64,,")
	e.wantOutput(ipxe, "/vmlinuz initrd=initrd.img console=ttyS1 ds=nocloud;s=http://x/?a&b shell || goto retry\n")
	e.wantOutput(grub, "/vmlinuz 'console=ttyS1' 'ds=nocloud;s=http://x/?a&b' 'shell'\n")
	folder := regexp.MustCompile(`http://\S+/`).FindString(ipxe)
	files.checkServed(t, folder+"vmlinuz", "vmlinuz")
	files.checkServed(t, folder+"initrd.img", "initrd.gz")
	// A token is only ever in a boot.cpio, and the rescue's secret leads to none.
	checkRevoked(t, folder+"boot.cpio")
	checkRevoked(t, strings.Replace(folder, "/rescue/", "/boot/", 1)+"boot.cpio")

	e.ctl(tenant("unrescue", "--wait")...)
	wantBoots(t, h, 1, 2)
	checkRevoked(t, folder+"vmlinuz")
	if strings.Contains(script("/ipxe/"+h.MAC), "kernel") {
		t.Error("after the rescue, a network boot does not lead to the disk")
	}

	e.ctl(kernel()...)
	wantBoots(t, h, 2, 2)
	e.ctl(tenant("release", "--wait")...)
	wantBoots(t, h, 2, 2)
	if status := e.hostStatus(h.Name); status.Disks != api.DisksErased || status.Rescue != nil || !e.wiped(h.Disks[0]) {
		t.Errorf("after a release during a rescue: %+v", status)
	}
}

func TestANetbootImageCanBeApplied(t *testing.T) {
	t.Parallel()
	s, files := startSite(t, sim.Config{}), serveRescueFiles(t)
	apply := func(signature string) string {
		const format = "kind: Image\nname: tools\nspec: {kind: netboot, url: '%[1]svmlinuz', checksum: '%[1]sSHA256SUMS', initrd: '%[1]sinitrd.gz?%[2]s', kernelArgs: quiet}\n"
		return s.ctl("apply", "-f", saveAs(t, t.TempDir(), "image.yaml", fmt.Sprintf(format, files.url, signature)))
	}
	apply("first")
	eventually(t, "the image is ready", func() bool {
		return must(s.client.Images(home).Get(t.Context(), "tools"))(t).Status.State == api.ImageReady
	})
	s.wantOutput(apply("first"), "1 unchanged")
	s.wantOutput(apply("second"), "spec.initrd query")
	s.expect(1, "needs the URL of an initrd", "image", "set", "tools", "--initrd", "")
}

func TestADeleteDuringARescueFinishes(t *testing.T) {
	t.Parallel()
	s, files := startSite(t, sim.Config{Hosts: 3}), serveRescueFiles(t)
	healthy, dead, downloading := s.rack.Hosts[0], s.rack.Hosts[1], s.rack.Hosts[2]
	for _, h := range s.rack.Hosts {
		s.ctl(s.add(h)...)
		s.ctl(s.provision(h, "--wait")...)
	}
	s.ctl(files.rescue(healthy, "live.iso")...)
	s.ctl(files.rescue(dead, "live.iso")...)
	wantBoots(t, healthy, 1, 1)
	urls := []string{healthy.Media(), dead.Media()}
	s.download.shut()
	defer s.download.open()
	s.ctl("host", "rescue", downloading.Name, "--image", s.imageURL+"?again", "--checksum", s.checksum)

	for _, h := range []*sim.Host{healthy, downloading} {
		s.ctl("host", "delete", h.Name, "--wait")
		if c := h.Counters(); c.Wipes != 1 || !s.wiped(h.Disks[0]) || h.Power() != api.PowerOff || h.Media() != "" {
			t.Errorf("after the delete of %s: %+v", h.Name, c)
		}
	}
	wantBoots(t, healthy, 1, 1)

	s.fault(dead, sim.Faults{BMC: sim.BMCFaults{Dead: true}})
	s.expect(3, "skipped wipe", "host", "delete", dead.Name, "--deadline", "2s", "--wait")
	stones := everything(t, s.client.Tombstones(home))
	stone := stones[slices.IndexFunc(stones, func(t api.Tombstone) bool { return t.Name == dead.Name })].Status
	const slack = 10 * time.Second // for a busy machine, and far less than any step's own limit
	if took := stone.RemovedAt.Sub(stone.RequestedAt); took > 2*time.Second+slack {
		t.Errorf("a delete with a deadline of 2 s took %s", took)
	}
	for _, url := range urls {
		checkRevoked(t, url)
	}
}

func TestBootOnce(t *testing.T) {
	t.Parallel()
	racks := map[string]sim.Config{"ipmi": {BMC: sim.IPMI, IPMIQuirks: []ipmibmc.Quirk{ipmibmc.ForgetsBoot}}}
	for _, profile := range sim.Profiles() {
		racks[string(profile)] = sim.Config{Profile: profile}
	}
	for name, rack := range racks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, rack)
			h := s.rack.Hosts[0]
			s.ctl(s.add(h, "--mac", h.MAC, "--inspect", "none")...)
			s.ctl(s.provision(h, "--wait")...)
			want := func(setup, disk int) {
				t.Helper()
				if c := h.Counters(); c.SetupBoots != setup || c.DiskBoots != disk {
					t.Fatalf("want %d boots into set-up and %d from disk, got %+v", setup, disk, c)
				}
			}
			s.ctl("host", "boot-once", h.Name, "setup", "--wait")
			s.wantOutput(s.ctl("host", "get", h.Name), "Next boot")
			want(0, 1)
			s.ctl("host", "power", h.Name, "reboot", "--wait")
			want(1, 1)
			s.ctl("host", "power", h.Name, "reboot", "--wait")
			want(1, 2)

			s.ctl("host", "power", h.Name, "off", "--wait")
			s.ctl("host", "boot-once", h.Name, "setup", "--wait")
			s.kill()
			s.start()
			s.ctl("host", "power", h.Name, "on", "--wait")
			want(2, 2)
			s.ctl("host", "boot-once", h.Name, "setup", "--reboot", "--hard", "--wait")
			want(3, 2)
			check(t, h.SetPower(api.PowerOff)) // leaving the set-up restarts the machine
			check(t, h.SetPower(api.PowerOn))
			want(3, 3)
		})
	}
}

func TestBootOnceTakesAWipedHostOutOfItsPool(t *testing.T) {
	t.Parallel()
	e := startEstate(t, 1)
	h := e.rack.Hosts[0]
	e.stock(enrolment(h))
	e.finish(e.hosts().BootOnce(t.Context(), h.Name, api.BootOnce{Device: api.BootDisk}, anyway))
	if free := e.poolStatus().Free; free != 1 {
		t.Fatalf("with its own disk picked, %d hosts are free", free)
	}
	e.finish(e.hosts().BootOnce(t.Context(), h.Name, api.BootOnce{Device: api.BootCD}, anyway))
	if pool := e.poolStatus(); pool.Free != 0 || pool.Unclean != 1 {
		t.Errorf("with a CD picked, the pool is %+v", pool)
	}
	e.expect(2, "must be disk, network, cd or setup", "host", "boot-once", h.Name, "floppy")
	e.expect(2, "only with --reboot", "host", "boot-once", h.Name, "cd", "--hard")
}
