//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/bench/daemon"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

const hostName = "bench"

// site is a real hostd with one host.
type site struct {
	daemon  *daemon.Process
	client  *client.Client
	hosts   client.Hosts
	bmc     *bmc.BMC
	machine *processMachine
	image   *image
	// colds counts the URLs that the image has been given.
	colds int
}

func startSite(ctx context.Context, hostd, dir string, image *image, disk *loop) (_ *site, err error) {
	dir = filepath.Join(dir, "hostd")
	if err := sim.BuildRamdisk(filepath.Join(dir, "ramdisks", "default")); err != nil {
		return nil, err
	}
	s := &site{image: image, machine: &processMachine{hardware: api.Inventory{
		System:   api.System{UUID: "62656e63-6800-4000-8000-000000000001", Serial: "BENCH-1"},
		CPU:      api.CPU{Arch: "amd64", Threads: 1},
		BootMode: api.BootUEFI,
		NICs:     []api.NIC{{Name: "eth0", MAC: "52:54:00:00:00:01"}},
		Disks:    []api.Disk{{Name: disk.path, Serial: "LOOP-1", SizeBytes: disk.size, SectorSize: 512}},
	}}}
	if s.client, err = client.New(client.Config{Server: "unix://" + filepath.Join(dir, "hostd.sock")}); err != nil {
		return nil, err
	}
	s.hosts = s.client.Hosts(api.Scope{Tenant: api.Default, Namespace: api.Default})
	login := api.Login{Username: sim.Username, Password: api.Secret(rand.Text())}
	if s.bmc, err = bmc.Start(bmc.Config{Machine: s.machine, Login: login}); err != nil {
		return nil, err
	}
	s.daemon, err = daemon.StartHostd(ctx, hostd, dir, os.Stderr, "--boot-listen", "127.0.0.1:0", "--agent-listen", "127.0.0.1:0", "--log-level", "error")
	if err != nil {
		return nil, errors.Join(err, s.bmc.Close())
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	host, err := s.hosts.Create(ctx, api.NewHost{NewMeta: api.NewMeta{Name: hostName}, Login: &login, Spec: api.HostSpec{
		BMC: api.BMC{Address: "redfish-virtualmedia+http://" + s.bmc.Addr() + s.bmc.SystemPath()}, Cleaning: api.CleanNone,
	}}, api.Preconditions{})
	if err == nil {
		_, err = s.client.Wait(ctx, host.Status.Operation, nil)
	}
	if err != nil {
		s.stop()
	}
	return s, err
}

func (s *site) stop() {
	s.client.Close()
	s.daemon.Kill()
	_ = s.bmc.Close()
	_ = s.machine.PowerOff()
}

// provisionCold asks for the image by a URL that the cache has not seen.
func (s *site) provisionCold(ctx context.Context) (time.Duration, error) {
	s.colds++
	return s.provision(ctx)
}

// provision times from the request to the agent's last act. An inspection boots the agent beforehand.
func (s *site) provision(ctx context.Context) (time.Duration, error) {
	var none api.Preconditions
	finish := func(op api.Operation, err error) error {
		if err == nil {
			_, err = s.client.Wait(ctx, op.ID, nil)
		}
		return err
	}
	if err := finish(s.hosts.Inspect(ctx, hostName, none)); err != nil {
		return 0, err
	}
	order := api.Provision{Image: fmt.Sprintf("%s/%d.qcow2", s.image.server.URL, s.colds), Checksum: s.image.checksum}
	start := time.Now()
	if err := finish(s.hosts.Provision(ctx, hostName, order, none)); err != nil {
		return 0, err
	}
	end := s.machine.written.Swap(nil)
	if end == nil {
		return 0, errors.New("the agent set no boot entry; use an image with a UEFI loader")
	}
	return end.Sub(start), finish(s.hosts.Deprovision(ctx, hostName, none))
}

// provisionWiped is provisionCold on disks that count as cleared, where the write begins during the download.
func (s *site) provisionWiped(ctx context.Context) (time.Duration, error) {
	op, err := s.hosts.Clean(ctx, hostName, api.Clean{Mode: api.CleanMetadata}, api.Preconditions{})
	if err == nil {
		_, err = s.client.Wait(ctx, op.ID, nil)
	}
	if err != nil {
		return 0, err
	}
	return s.provisionCold(ctx)
}
