//go:build peers

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// clientNode is the name of the node that each client makes, and so of its host.
const clientNode = "web-1"

// frontLogin is a value of --ironic-auth.
type frontLogin string

const (
	basicLogin frontLogin = "basic"
	noLogin    frontLogin = "none"
)

// clientSite is a site that serves Ironic's API, with one machine that has old data on both of its disks.
type clientSite struct {
	*site
	t       *testing.T
	machine *sim.Host
	// token and certificate are empty with no login. actor is whom the audit trail must name.
	endpoint, token, certificate, actor string
	// userDir is the home and working folder of the clients, and environment is all that they are told besides their settings.
	userDir     string
	environment []string
}

func startClientSite(t *testing.T, login frontLogin) *clientSite {
	address := freePort(t)
	s := &clientSite{t: t, userDir: t.TempDir(), endpoint: "http://" + address, actor: "ironic-loopback"}
	s.site = startSite(t, sim.Config{Disks: []int64{16 << 30, 8 << 30}}, "--ironic-listen", address, "--ironic-auth", string(login))
	s.machine = s.rack.Hosts[0]
	for _, disk := range s.machine.Disks {
		storeData(t, disk)
	}
	cloud := fmt.Sprintf("auth_type: none\n    endpoint: %s", s.endpoint)
	if login == basicLogin {
		token := must(s.client.Tokens().Create(t.Context(), api.NewToken{NewMeta: called("ironic"), Spec: api.TokenSpec{Role: api.RoleAdmin}}, anyway))(t)
		s.endpoint, s.token, s.certificate, s.actor = "https://"+address, token.Status.Secret.Reveal(), filepath.Join(s.dir, "api-cert.pem"), "token:ironic"
		cloud = fmt.Sprintf("auth_type: http_basic\n    auth: {endpoint: %q, username: hostd, password: %q}\n    cacert: %s", s.endpoint, s.token, s.certificate)
	}

	// A client that tried any other address would send the request to this proxy.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a client tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	s.environment = []string{
		"PATH=/usr/bin:/bin", "HOME=" + s.userDir, "TMPDIR=" + s.userDir, "LC_ALL=C.UTF-8",
		"http_proxy=" + proxy.URL, "https_proxy=" + proxy.URL, "no_proxy=127.0.0.1",
		// Each of these keeps a file in /etc from being read.
		"OS_CLIENT_CONFIG_FILE=" + saveAs(t, s.userDir, "clouds.yaml", "clouds:\n  hostd:\n    "+cloud+"\n"),
		"OS_CLIENT_SECURE_FILE=" + saveAs(t, s.userDir, "secure.yaml", "{}\n"),
		"ANSIBLE_CONFIG=" + saveAs(t, s.userDir, "ansible.cfg", ""),
	}
	return s
}

// openstackTool returns the path of a program in the folder that .ci/run installs, and `make peers` names.
func openstackTool(t *testing.T, name string) string {
	t.Helper()
	return testtool.Need(t, filepath.Join(os.Getenv("HOSTD_OPENSTACK"), "bin", name))
}

// run runs a client, which must succeed, and returns all that it printed.
func (s *clientSite) run(settings []string, program string, args ...string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = s.userDir, slices.Concat(s.environment, settings)
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// clientOrder is what a client is to ask for, in Ironic's terms.
type clientOrder struct {
	Name         string            `json:"node_name"`
	MAC          string            `json:"mac"`
	DriverInfo   map[string]string `json:"driver_info"`
	InstanceInfo struct {
		Source   string `json:"image_source"`
		Checksum string `json:"image_checksum"`
		// RootDevice names the larger disk, which hostd would not pick by itself.
		RootDevice map[string]string `json:"root_device"`
	} `json:"instance_info"`
	Drive clientDrive `json:"config_drive"`
}

type clientDrive struct {
	MetaData map[string]string `json:"meta_data"`
	UserData string            `json:"user_data"`
}

func driveOf(hostname string) clientDrive {
	return clientDrive{map[string]string{"hostname": hostname}, "#cloud-config\nfinal_message: " + hostname + " is up\n"}
}

func (s *clientSite) order() clientOrder {
	h := s.machine
	o := clientOrder{Name: clientNode, MAC: h.MAC, Drive: driveOf("shop"), DriverInfo: map[string]string{
		"redfish_address": h.URL, "redfish_system_id": h.SystemPath(), "redfish_username": sim.Username, "redfish_password": h.Login().Password.Reveal(),
	}}
	o.InstanceInfo.Source, o.InstanceInfo.Checksum = s.imageURL, strings.TrimPrefix(s.checksum, "sha256:")
	o.InstanceInfo.RootDevice = map[string]string{"serial": h.Hardware().Disks[0].Serial}
	return o
}

// orderFile saves the order for a script or a playbook.
func (s *clientSite) orderFile() string {
	return saveAs(s.t, s.userDir, "order.json", string(must(json.Marshal(s.order()))(s.t)))
}

func (s *clientSite) wantOnlyCreated() {
	s.t.Helper()
	expect.Equal(s.t, "the state of a new node's host", s.host(clientNode).Status.State, api.StateDiscovered)
	expect.Equal(s.t, "requests to the BMC of a new node", s.machine.Counters().Requests, 0)
}

// wantInspectedAndUnwritten holds once the node has been managed, inspected and provided.
func (s *clientSite) wantInspectedAndUnwritten() {
	s.t.Helper()
	host, counters := s.host(clientNode), s.machine.Counters()
	if host.Status.State != api.StateAvailable || host.Spec.MAC != s.machine.MAC || counters.AgentBoots == 0 || len(host.Status.Hardware.DiskBytes) != 2 {
		s.t.Errorf("after %d boots of the agent, the host is %+v", counters.AgentBoots, host)
	}
	expect.Equal(s.t, "writes before the deploy", counters.DiskWrites, 0)
	for _, disk := range s.machine.Disks {
		expect.Equal(s.t, "copies of the old data", copiesOfData(s.t, disk), 2)
	}
}

func (s *clientSite) wantDeployed(drive clientDrive) {
	s.t.Helper()
	h := s.machine
	if !s.holdsImage(h.Disks[0]) || s.holdsImage(h.Disks[1]) {
		s.t.Fatal("the disk that root_device names, and no other, must hold the image")
	}
	eventually(s.t, "the OS boots", func() bool { return h.Counters().DiskBoots == h.Counters().ImagesWritten })
	expect.Equal(s.t, "the power after a deploy", h.Power(), api.PowerOn)

	disk := must(os.Open(h.Disks[0]))(s.t)
	defer disk.Close()
	partitions := must(gpt.Read(disk, 512, 512))(s.t).Partitions
	last := partitions[slices.IndexFunc(partitions, func(p *gpt.Partition) bool { return p.Index == 3 })]
	iso, files := writeFile(s.t, string(must(io.ReadAll(io.NewSectionReader(disk, last.GetStart(), last.GetSize())))(s.t))), s.t.TempDir()
	expect.Text(s.t, testtool.Run(s.t, "xorriso", "-osirrox", "on", "-indev", iso, "-extract", "/openstack/latest", files), "'config-2'")
	var meta struct{ Hostname string }
	check(s.t, json.Unmarshal(must(os.ReadFile(filepath.Join(files, "meta_data.json")))(s.t), &meta))
	expect.Equal(s.t, "the host name on the disk", meta.Hostname, drive.MetaData["hostname"])
	expect.Equal(s.t, "the user data on the disk", string(must(os.ReadFile(filepath.Join(files, "user_data")))(s.t)), drive.UserData)
}

func (s *clientSite) wantUndeployed(drive clientDrive) {
	s.t.Helper()
	disks := s.machine.Disks
	if !s.wiped(disks[0]) || !s.wiped(disks[1]) || bytes.Contains(configDrive(s.t, disks[0]), []byte(drive.UserData)) {
		s.t.Error("an undeploy must wipe both disks, and the user data")
	}
}

// wantDeleted checks what is left of a node that was undeployed first, and who is on record for it.
func (s *clientSite) wantDeleted() {
	s.t.Helper()
	eventually(s.t, "the host has gone, and its session is closed", func() bool {
		return len(everything(s.t, s.client.Hosts(home).Lister)) == 0 && s.machine.Counters().OpenSessions == 0
	})
	stones := everything(s.t, s.client.Tombstones(home))
	stone := stones[slices.IndexFunc(stones, func(t api.Tombstone) bool { return t.Name == clientNode })]
	if left := stone.Status; left.Disks != api.DisksCleared || left.Power != s.machine.Power() || left.System.Serial != s.machine.Hardware().System.Serial {
		s.t.Errorf("the machine is %s, and the tombstone says %+v", s.machine.Power(), left)
	}
	expect.Equal(s.t, "the media left in the drive", s.machine.Media(), "")

	var verbs []api.Verb
	for entry, err := range s.client.Audit(s.t.Context(), client.HistoryOptions{}) {
		if must(entry, err)(s.t).TargetUID == stone.UID {
			expect.Equal(s.t, "the actor of "+string(entry.Verb), entry.Actor, s.actor)
			verbs = append(verbs, entry.Verb)
		}
	}
	for _, verb := range []api.Verb{api.VerbCreate, api.VerbRegister, api.VerbInspect, api.VerbProvision, api.VerbDeprovision, api.VerbDelete} {
		if !slices.Contains(verbs, verb) {
			s.t.Errorf("the audit trail has no %s: %s", verb, verbs)
		}
	}
}
