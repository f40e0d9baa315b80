package light

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// errNextDevice is a boot script's exit.
var errNextDevice = errors.New("the script hands over to the next boot device")

var errNoAgent = errors.New("what was booted has no settings for the agent")

var errRestart = errors.New("the agent restarts the machine")

func (m *Machine) start(ctx context.Context, boot machine.Boot, bootURL string) {
	if boot.Device == drivers.DeviceSetup {
		m.log("firmware: in set-up")
		m.count(func(c *Counters) { c.SetupBoots++ })
		return
	}
	if boot.Device != drivers.DeviceCD && boot.Device != drivers.DeviceNetwork && boot.Device != drivers.DeviceHTTP {
		m.bootDisk(ctx)
		return
	}
	m.running.Go(func() {
		m.log("firmware: booting from " + string(boot.Device))
		switch err := m.bootAgent(ctx, boot, bootURL); {
		case ctx.Err() != nil:
		case errors.Is(err, errRestart):
			m.count(func(c *Counters) { c.Boots++ })
			m.start(ctx, boot, bootURL) // as if the device headed the boot order
		case errors.Is(err, agent.ErrStartOS):
			m.kexec(ctx)
		case errors.Is(err, errNextDevice):
			m.bootDisk(ctx)
		case errors.Is(err, errNoAgent):
			m.log("firmware: started a live system")
			m.count(func(c *Counters) { c.LiveBoots++ })
		default:
			m.log(fmt.Sprintf("firmware: halted: %v", err))
		}
	})
}

func (m *Machine) bootDisk(ctx context.Context) {
	m.log("firmware: booting from disk")
	m.count(func(c *Counters) { c.DiskBoots++ })
	m.running.Go(func() { m.runOS(ctx) })
}

func (m *Machine) bootAgent(ctx context.Context, boot machine.Boot, bootURL string) error {
	faults := m.Faults()
	if faults.NoNetworkBoot && boot.Device != drivers.DeviceCD {
		return errors.New("the NIC has no link")
	}
	data, err := m.loadBootConfig(ctx, boot, bootURL)
	if api.HasCode(err, api.CodeInvalid) {
		return errNoAgent
	} else if err != nil {
		return err
	}
	if faults.AgentNeverCalls {
		return errors.New("the kernel has found no NIC")
	}
	var config agentapi.BootConfig
	if err := json.Unmarshal(data, &config); err != nil {
		return fmt.Errorf("reading the boot settings: %w", err)
	}
	m.count(func(c *Counters) { c.AgentBoots++ })
	hardware := m.agentsView(boot)
	err = agent.Run(ctx, agent.Options{Boot: config, Machine: hardware, Kexec: hardware, BurnIn: m.burnInHardware(), Console: hardware})
	if config.Reboot && errors.Is(err, agent.ErrBootOver) {
		return errRestart
	}
	return err
}

func (m *Machine) loadBootConfig(ctx context.Context, boot machine.Boot, bootURL string) ([]byte, error) {
	f := &fetcher{ctx, &http.Client{Transport: machine.MediaTransport(), Timeout: patience}}
	defer f.client.CloseIdleConnections()
	if boot.Device != drivers.DeviceNetwork {
		return images.ReadBootConfig(remoteFile{f, boot.MediaURL})
	}
	if bootURL == "" || len(m.hardware.NICs) == 0 {
		return nil, errors.New("there is no boot server; start hostsim with --boot-url")
	}
	who := url.Values{"arch": {m.hardware.CPU.Arch}, "uuid": {m.hardware.System.UUID}, "serial": {m.hardware.System.Serial}}
	return netboot(f, strings.TrimSuffix(bootURL, "/")+"/ipxe/"+m.hardware.NICs[0].MAC+"?"+who.Encode())
}

// netboot follows an iPXE script. The boot settings are in its last initrd.
func netboot(f *fetcher, scriptURL string) ([]byte, error) {
	base, err := url.Parse(scriptURL)
	if err != nil {
		return nil, err
	}
	script, err := f.get(scriptURL, "")
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(script, []byte("#!ipxe")) {
		return nil, errors.New("the boot script does not start with #!ipxe")
	}
	var kernel, initrd []byte
	for line := range strings.Lines(string(script)) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0:
		case words[0] == "exit":
			return nil, errNextDevice
		case words[0] == "boot" && (kernel == nil || initrd == nil):
			return nil, errors.New("the boot script lacks a kernel or an initrd")
		case words[0] == "boot":
			return images.ReadBootConfig(bytes.NewReader(initrd))
		case words[0] == "kernel":
			kernel, err = f.get(fileURL(base, words[1:]), "")
		case words[0] == "initrd":
			initrd, err = f.get(fileURL(base, words[1:]), "")
		}
		if err != nil {
			return nil, fmt.Errorf("fetching the %s: %w", words[0], err)
		}
	}
	return nil, errors.New("the boot script ends without boot or exit")
}

// fileURL finds the URL among a command's arguments, or returns "".
func fileURL(base *url.URL, args []string) string {
	if len(args) > 2 && (args[0] == "--name" || args[0] == "-n") {
		args = args[2:]
	}
	if len(args) == 0 {
		return ""
	}
	u, err := base.Parse(args[0])
	if err != nil {
		return ""
	}
	return u.String()
}
