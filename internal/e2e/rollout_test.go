package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// racks is how many values the label rack has in a fleet.
const racks = 4

func startFleet(t *testing.T, hosts int) *site {
	s := startSite(t, sim.Config{Hosts: hosts, PlainHTTP: true})
	s.bringUpFleet()
	return s
}

// bringUpFleet enrols every machine with the labels role=web and rack, and waits until each has an OS that is up.
func (s *site) bringUpFleet() {
	t := s.t
	for i, h := range s.rack.Hosts {
		must(s.client.Hosts(home).Create(t.Context(), api.NewHost{
			NewMeta: api.NewMeta{Name: h.Name, Labels: map[string]string{"role": "web", "rack": fmt.Sprint(i % racks)}},
			Spec:    api.HostSpec{BMC: api.BMC{Address: h.BMC}, Inspect: api.InspectNone}, Login: new(h.Login()),
		}, api.Preconditions{}))(t)
	}
	s.ctl("host", "wait", "-l", "role=web", "--for", "available")
	s.ctl("host", "provision", "-l", "role=web", "--image", s.imageURL, "--checksum", s.checksum, "--ready", "phone-home", "--yes", "--wait")
}

// nextImage makes another good image the one that holdsImage looks for, and returns its flags.
func (s *site) nextImage() []string {
	s.image = bytes.Clone(s.image)
	copy(s.image[imageBytes/2:], "the next release")
	check(s.t, os.WriteFile(filepath.Join(s.rack.ImagesDir, "next.raw"), s.image, 0o600))
	return []string{"--image", strings.TrimSuffix(s.rack.ImagesURL, "/") + "/next.raw", "--checksum", fmt.Sprintf("sha256:%x", sha256.Sum256(s.image))}
}

func (d *daemon) rollout(name string) api.RolloutStatus {
	return must(d.client.Rollouts(home).Get(d.t.Context(), name))(d.t).Status
}

// holdWrites makes every machine stop in its next write, or lets them all go on.
func (s *site) holdWrites(hold bool) {
	for _, h := range s.rack.Hosts {
		s.fault(h, sim.Faults{Machine: sim.MachineFaults{HangWrite: hold}})
	}
}

// heldWrites waits until so many machines are stopped in a write, and returns them.
func (s *site) heldWrites(n int) (held []*sim.Host) {
	eventually(s.t, fmt.Sprint(n, " writes are held"), func() bool {
		held = slices.DeleteFunc(slices.Clone(s.rack.Hosts), func(h *sim.Host) bool { return h.Counters().HungWrites == 0 })
		return len(held) == n
	})
	return held
}

// outage is the time from a rollout's request to rebuild a host until its OS was up.
type outage struct{ from, to time.Time }

func (d *daemon) outages(host, rollout string) (all []outage) {
	for _, e := range d.events(host) {
		if e.Message == "rebuild requested (by rollout:"+rollout+")" {
			all = append(all, outage{from: e.At})
		} else if len(all) > 0 && e.Step == "wait-for-os" && e.Message == "done" {
			all[len(all)-1].to = e.At
		}
	}
	return all
}

func mostAtOnce(outages []outage) (most int) {
	for _, o := range outages {
		others := slices.DeleteFunc(slices.Clone(outages), func(other outage) bool { return other.from.After(o.from) || !other.to.After(o.from) })
		most = max(most, len(others))
	}
	return most
}

func TestARolloutKnowsWhatWasWrittenFromAChecksumFile(t *testing.T) {
	t.Parallel()
	s := startFleet(t, 1)
	h, file := s.rack.Hosts[0], filepath.Join(s.rack.ImagesDir, "SHA256SUMS")
	publish := func() string {
		s.image = bytes.Clone(s.image)
		s.image[imageBytes/2-1]++
		url := s.nextImage()[1]
		check(t, os.WriteFile(file, fmt.Appendf(nil, "%x  next.raw\n", sha256.Sum256(s.image)), 0o600))
		return url
	}
	url := publish()
	s.ctl("image", "add", "os", "--url", url, "--checksum", strings.Replace(url, "next.raw", "SHA256SUMS", 1), "--wait")
	s.ctl("host", "rebuild", h.Name, "--image", "os", "--wait")
	s.kill()
	s.start()
	plan := []string{"rollout", "create", "again", "-l", "role=web", "--image", "os", "--dry-run"}
	s.expect(0, "it has this image already", plan...)

	publish()
	s.ctl("image", "retry", "os", "--wait")
	s.expect(0, "pending", plan...)
}

func TestAWriteThatABadImageHasStoppedCanBeGivenUp(t *testing.T) {
	t.Parallel()
	s := startFleet(t, 1)
	h := s.rack.Hosts[0]
	wrong := []string{h.Name, "--wait", "--image", s.nextImage()[1], "--checksum", "sha256:" + strings.Repeat("1", 64)}
	giveUp := func(verb, advice string, state api.State) {
		t.Helper()
		before, disks := h.Counters().DiskWrites, s.host(h.Name).Status.Disks
		s.expect(1, advice+": hostctl host abort "+h.Name, append([]string{"host", verb}, wrong...)...)
		if verb == "rebuild" {
			s.expect(0, s.imageURL, "rollout", "create", "back", "-l", "role=web", "--image", wrong[3], "--checksum", s.checksum, "--dry-run")
		}
		s.ctl("host", "abort", h.Name, "--wait")
		if got := s.host(h.Name).Status; got.State != state || got.Disks != disks || h.Counters().DiskWrites != before {
			t.Errorf("after the abort of a %s: %+v", verb, got)
		}
	}
	giveUp("rebuild", "keep the OS that the host has", api.StateProvisioned)
	s.ctl("host", "deprovision", h.Name, "--wait")
	// An image that is written as it arrives could reach the disk, so this one does not arrive at all.
	wrong[3] += ".missing"
	giveUp("provision", "makes the host available again", api.StateAvailable)

	s.ctl(s.provision(h, "--wait")...)
	s.fault(h, sim.Faults{Machine: sim.MachineFaults{DiskErrors: true}})
	s.expect(1, "write-image", "host", "rebuild", h.Name, "--wait")
	if r := s.try(append([]string{"host", "rebuild"}, wrong...)...); !strings.Contains(r.stderr, "right image") || strings.Contains(r.stderr, "host abort") {
		t.Errorf("after an earlier write has damaged the OS: %s", r.stderr)
	}
}

func TestARolloutOverFiftyHostsAcrossKills(t *testing.T) {
	t.Parallel()
	s := startFleet(t, 50)
	create := func(name string, more ...string) []string {
		return append([]string{"rollout", "create", name, "-l", "role=web", "--max-unavailable", "6", "--max-unavailable-per", "rack=2", "--max-failures", "2", "--yes"}, more...)
	}

	s.holdWrites(true)
	s.ctl(create("bad", append(s.brokenImage(), "--ready-timeout", "1s")...)...)
	lost := s.heldWrites(2)
	s.expect(0, "os.raw -> http", "host", "list", "-o", "wide")
	s.expect(0, "broken.raw, in rollout bad", "host", "get", "-l", "rack=3")
	s.kill()
	s.holdWrites(false)
	s.start()
	s.expect(1, "paused: 2 hosts failed, and the limit is 2", "rollout", "wait", "bad")
	s.kill()
	s.start()
	if got := s.rollout("bad"); got.State != api.RolloutPaused || got.Failed != 2 || got.Pending != 48 || got.Notable[0].Error.Code != api.CodeTimeout {
		t.Fatalf("the bad image must stop at two hosts: %+v", got)
	}
	for _, h := range s.rack.Hosts {
		rebuilds := len(s.outages(h.Name, "bad"))
		if slices.Contains(lost, h) {
			if rebuilds != 1 {
				t.Errorf("%s was rebuilt %d times", h.Name, rebuilds)
			}
		} else if rebuilds > 0 || !s.holdsImage(h.Disks[0]) || h.Power() != api.PowerOn ||
			bytes.Count(must(os.ReadFile(h.Console))(t), []byte("os: started")) != 1 {
			t.Errorf("%s was touched: %+v", h.Name, s.host(h.Name).Status)
		}
	}

	s.ctl("rollout", "abort", "bad")
	s.ctl(create("good", append(s.nextImage(), "--ready-timeout", "10m")...)...)
	eventually(t, "ten hosts are done", func() bool { return s.rollout("good").Done >= 10 })
	s.holdWrites(true)
	s.heldWrites(6)
	s.kill()
	s.holdWrites(false)
	s.start()
	s.expect(0, "done; 50 of 50 done", "rollout", "wait", "good")
	var byRack [racks][]outage
	for i, h := range s.rack.Hosts {
		outages, status := s.outages(h.Name, "good"), s.host(h.Name).Status
		if len(outages) != 1 || !s.holdsImage(h.Disks[0]) || status.OS.State != api.OSUp || status.Deployment.Hostname != h.Name {
			t.Errorf("%s was rebuilt %d times, and is %+v", h.Name, len(outages), status)
		}
		byRack[i%racks] = append(byRack[i%racks], outages...)
	}
	for rack, outages := range byRack {
		if got := mostAtOnce(outages); got > 2 {
			t.Errorf("rack %d had %d hosts out at once", rack, got)
		}
	}
	if got := mostAtOnce(slices.Concat(byRack[:]...)); got != 6 {
		t.Errorf("%d hosts were out at once, and the limit is 6", got)
	}
}

func TestALateOSCountsAsDone(t *testing.T) {
	t.Parallel()
	s := startFleet(t, 2)
	late := s.rack.Hosts[0]
	s.fault(late, sim.Faults{Machine: sim.MachineFaults{HangOS: true}})
	s.expect(1, "look at "+late.Name, append([]string{"rollout", "create", "next", "-l", "role=web", "--ready-timeout", "1s", "--yes", "--wait"}, s.nextImage()...)...)
	s.fault(late, sim.Faults{})
	eventually(t, "the late host is done", func() bool { return s.rollout("next").Done == 1 })
	if got := s.rollout("next"); got.State != api.RolloutPaused || got.Failed != 0 || got.Pending != 1 || got.Unavailable != 0 {
		t.Errorf("the rollout must stay paused, with no failure left: %+v", got)
	}
}

func TestDeletesDuringARolloutFinish(t *testing.T) {
	t.Parallel()
	s := startFleet(t, 3)
	s.holdWrites(true)
	s.ctl(append([]string{"rollout", "create", "next", "-l", "role=web", "--yes"}, s.nextImage()...)...)
	first := s.heldWrites(1)[0]
	s.ctl("host", "delete", first.Name, "--deadline", "5m", "--wait")
	if got := s.rollout("next"); !s.wiped(first.Disks[0]) || got.State != api.RolloutRunning || got.Skipped != 1 {
		t.Fatalf("the host must be wiped, and the rollout go on without it: %+v", got)
	}

	// The second one's BMC dies in mid-write, so only the deadline ends its delete.
	second := s.heldWrites(1)[0]
	s.fault(second, sim.Faults{BMC: sim.BMCFaults{Dead: true}, Machine: sim.MachineFaults{HangWrite: true}})
	s.expect(3, "skipped wipe of "+second.Name, "namespace", "delete", api.Default, "--deadline", "3s", "--yes", "--wait")
	s.expect(0, "found no rollouts", "rollout", "list", "-A")
	for _, h := range s.rack.Hosts {
		if s.holdsImage(h.Disks[0]) {
			t.Errorf("%s was given the image", h.Name)
		}
	}
}
