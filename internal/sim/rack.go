package sim

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// The limits of a rack.
const (
	MaxHosts     = 50_000
	MaxDisks     = 26
	MinDiskBytes = 1 << 20
)

// Username is the account on every BMC.
const Username = "admin"

// MachineKind says what is behind the BMCs.
type MachineKind string

// The kinds of machine.
const (
	Light MachineKind = "light"
	QEMU  MachineKind = "qemu"
)

// Config describes a rack. Only Dir and Hosts are required.
type Config struct {
	// Dir holds the disks, the password and the certificate, which all last
	// from one run to the next.
	Dir   string
	Hosts int
	// Listen is the HOST:PORT of the rack's images and controls, and host N has
	// PORT+N. The default, 127.0.0.1:0, picks free ports.
	Listen  string
	Machine MachineKind
	// Profile is the vendor that the BMCs imitate. Without one they follow the standard.
	Profile Profile
	// BMC defaults to Redfish.
	BMC        Protocol
	IPMIQuirks []ipmibmc.Quirk
	// IPMIBootTimer is how long boot flags wait for a power command: a minute by default.
	IPMIBootTimer time.Duration
	// Disks holds the size of each of a host's disks. The default is one of 8 GiB, or none beside a RAID controller.
	Disks []int64
	// RAID gives each light machine a controller of that kind, which starts with no volumes.
	RAID raid.Kind
	// RAIDDrives holds the size of each of its drives. The default is four of 8 GiB, or two where it has two bays.
	RAIDDrives []int64
	// EditHardware changes each machine's description, such as to give it other kinds of disk.
	EditHardware func(*api.Inventory)
	// MemoryBytes defaults to 16 GiB for a light machine and 512 MiB for QEMU.
	MemoryBytes int64
	// GPUs and DIMMs are how many each light machine has. The DIMMs share its memory.
	GPUs, DIMMs int
	// SecureBoot is for QEMU machines.
	SecureBoot bool
	// Taps holds a tap device for each QEMU machine, in place of QEMU's user network.
	Taps []string
	// HTTPBoot makes a QEMU machine's UEFI boot from the network by HTTP, not PXE.
	HTTPBoot bool
	// QEMUArgs are more arguments for each QEMU machine, for hardware that a test brings itself.
	QEMUArgs []string
	// IPv6 makes a QEMU machine's PXE use IPv6 in place of IPv4.
	IPv6 bool
	// SecondNIC gives each machine two NICs, on one switch.
	SecondNIC bool
	// Sleds gives every machine the same serial number and UUID, as the sleds of some chassis have.
	Sleds bool
	// BootURL is the daemon's boot listener, for light machines' network boots.
	BootURL string
	// PoweredOn starts every machine from its disk.
	PoweredOn bool
	// PlainHTTP turns off the BMCs' TLS.
	PlainHTTP bool
}

// Rack is a running rack.
type Rack struct {
	Manifest

	config  Config
	byName  map[string]*Host
	lock    *os.File
	server  *http.Server
	serving sync.WaitGroup
	close   func() error
}

// Start starts a rack. Once it is ready it writes rack.csv and then rack.json.
func Start(c Config) (*Rack, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	r := &Rack{config: c, byName: map[string]*Host{}}
	r.ImagesDir, r.Username, r.PasswordFile = r.path("images"), Username, r.path("password")
	if err := os.MkdirAll(r.ImagesDir, 0o755); err != nil {
		return nil, err
	}
	if err := r.lockDir(); err != nil {
		return nil, err
	}
	r.close = sync.OnceValue(r.stop)
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (c *Config) complete() (err error) {
	c.Listen, c.Machine = cmp.Or(c.Listen, "127.0.0.1:0"), cmp.Or(c.Machine, Light)
	if len(c.Disks) == 0 && c.RAID == "" {
		c.Disks = []int64{8 << 30}
	}
	switch {
	case c.Dir == "":
		return api.Errorf(api.CodeInvalid, "a rack needs a folder")
	case c.Hosts < 1 || c.Hosts > MaxHosts:
		return api.Errorf(api.CodeInvalid, "a rack has from 1 to %d hosts, not %d", MaxHosts, c.Hosts)
	case c.Machine != Light && c.Machine != QEMU:
		return api.Errorf(api.CodeInvalid, "the machine is light or qemu, not %q", c.Machine)
	case !c.Profile.Valid():
		return api.Errorf(api.CodeInvalid, "the profile is one of %v, not %q", Profiles(), c.Profile)
	case c.SecureBoot && c.Machine != QEMU:
		return api.Errorf(api.CodeInvalid, "only a qemu machine has Secure Boot")
	case (len(c.Taps) > 0 || c.HTTPBoot) && c.Machine != QEMU:
		return api.Errorf(api.CodeInvalid, "only a qemu machine takes a tap device or a choice of HTTP boot")
	case len(c.Taps) > 0 && len(c.Taps) != c.Hosts:
		return api.Errorf(api.CodeInvalid, "%d hosts need a tap device each, not %d in all", c.Hosts, len(c.Taps))
	case c.BootURL != "" && c.Machine != Light:
		return api.Errorf(api.CodeInvalid, "only a light machine takes a boot URL")
	case len(c.Disks) > MaxDisks:
		return api.Errorf(api.CodeInvalid, "a host has at most %d disks", MaxDisks)
	case min(c.GPUs, c.DIMMs) < 0 || max(c.GPUs, c.DIMMs) > 64 || (c.Machine == QEMU && c.GPUs+c.DIMMs > 0):
		return errors.New("only a light machine can be given GPUs and DIMMs, and from 0 to 64 of each")
	case slices.ContainsFunc(c.Disks, func(size int64) bool { return size < MinDiskBytes || size%512 != 0 }):
		return api.Errorf(api.CodeInvalid, "a disk has at least 1 MiB, in whole sectors of 512 bytes")
	case c.MemoryBytes < 0 || c.MemoryBytes%(1<<20) != 0:
		return api.Errorf(api.CodeInvalid, "memory comes in whole MiB")
	}
	if err := c.checkProtocol(); err != nil {
		return err
	}
	c.Dir, err = filepath.Abs(c.Dir)
	return err
}

func (r *Rack) start() error {
	ip, portText, err := net.SplitHostPort(r.config.Listen)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil || port < 0 || port > 0 && port+r.config.Hosts > 65535 {
		return api.Errorf(api.CodeInvalid, "cannot listen on %q: give HOST:PORT, with room for %d more ports after it", r.config.Listen, r.config.Hosts)
	}
	ip = cmp.Or(ip, "127.0.0.1")
	secrets, err := r.loadSecrets()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, portText))
	if err != nil {
		return err
	}
	for n := 1; n <= r.config.Hosts; n++ {
		listen := net.JoinHostPort(ip, "0")
		if port != 0 {
			listen = net.JoinHostPort(ip, strconv.Itoa(port+n))
		}
		h, err := startHost(r.config, n, listen, secrets)
		if err != nil {
			_ = listener.Close()
			return fmt.Errorf("starting host %d: %w", n, err)
		}
		r.Hosts, r.byName[h.Name] = append(r.Hosts, h), h
	}

	r.URL = "http://" + dialable(listener.Addr().String())
	r.ImagesURL = r.URL + "/images"
	r.server = &http.Server{Handler: r.routes(), ReadHeaderTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	r.serving.Go(func() { _ = r.server.Serve(listener) })
	return r.publish()
}

// dialable names loopback for a listener that is on every address.
func dialable(address string) string {
	if ip, port, _ := net.SplitHostPort(address); net.ParseIP(ip).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

// Host returns the host of that name, or nil.
func (r *Rack) Host(name string) *Host { return r.byName[name] }

// SetBootURL sets Config.BootURL, for a daemon that starts after the rack.
func (r *Rack) SetBootURL(url string) {
	for _, h := range r.Hosts {
		if h.light != nil {
			h.light.SetBootURL(url)
		}
	}
}

// Close stops every BMC and machine. The disks stay. It may be repeated.
func (r *Rack) Close() error { return r.close() }

func (r *Rack) stop() error {
	errs := []error{r.unpublish()}
	if r.server != nil {
		_ = r.server.Close()
		r.serving.Wait()
	}
	for _, h := range r.Hosts {
		errs = append(errs, h.Close())
	}
	return errors.Join(append(errs, r.unlockDir())...)
}
