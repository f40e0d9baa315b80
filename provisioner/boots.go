package provisioner

import (
	"context"
	"crypto/ed25519"
	"crypto/subtle"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// Only a boot's id is stored. Its two secrets are derived from it, so the same
// bytes are served after a restart. They differ, because a BMC shows the URL to
// whoever logs in to it.
const (
	urlSecret   = "boot-url"
	tokenSecret = "boot-token"
)

func (h *hostRecord) bootName() string { return h.UID + "." + h.Life.Boot.ID }

// bootURL is the folder of the files of the host's current boot.
func (p *Provisioner) bootURL(h *hostRecord) string { return p.bootFolder(h.bootName()) }

func (p *Provisioner) bootFolder(name string) string {
	return fmt.Sprintf("%s/boot/%s/%s", p.cfg.BootURL, name, p.digest(urlSecret, name))
}

// bootHost returns the host of a boot that is not over, given one of its secrets.
func (p *Provisioner) bootHost(s *state, purpose, name, secret string) (*hostRecord, error) {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(p.digest(purpose, name))) != 1 {
		return nil, api.Errorf(api.CodeUnauthenticated, "this is not one of this daemon's boots")
	}
	uid, _, _ := strings.Cut(name, ".")
	h, _ := find[record](s, byUID(uid)).(*hostRecord)
	if h == nil || h.Life.Boot.ID == "" || h.bootName() != name {
		return nil, api.Errorf(api.CodeGone, "this boot is over")
	}
	return h, nil
}

// checkBootable says what would keep the agent from being booted on the host.
func (p *Provisioner) checkBootable(h *hostRecord) error {
	if p.cfg.BootURL == "" || p.cfg.AgentURL == "" {
		return api.Errorf(api.CodeNotConfigured, "the agent cannot be booted: start hostd with --boot-listen and --agent-listen")
	}
	if h.Link.Capabilities.Boot == api.BootByNetwork {
		if err := p.live.Load().checkRecognisable(h); err != nil {
			return err
		}
	}
	ramdisk, err := p.openRamdisk(h.ramdisk(""))
	if err == nil {
		err = p.checkLoaders(h, ramdisk)
		_ = ramdisk.Close() // it was only read
	}
	return err
}

// Boots is the provisioner as machines see it, through the boot and agent listeners.
type Boots struct{ p *Provisioner }

// Boots returns the machines' side of the provisioner.
func (p *Provisioner) Boots() Boots { return Boots{p} }

// TLSKey is the key that agents pin. It follows from the sealing key, so it lasts as long as the store.
func (b Boots) TLSKey() ed25519.PrivateKey {
	return agentKey(b.p.key)
}

// BootFiles is what one boot is made of. The caller closes the Ramdisk.
type BootFiles struct {
	Ramdisk *images.Ramdisk
	// Config is the content of the per-boot archive. It holds the boot's token.
	Config []byte
	// URL is the folder that the files are served from.
	URL string
}

// Files returns the files of the boot in a URL, and notes that they were fetched.
func (b Boots) Files(ctx context.Context, name, secret string) (BootFiles, error) {
	secret, firmware, _ := strings.Cut(secret, "-")
	if strings.HasPrefix(name, visitPrefix) {
		v, err := b.p.openVisit(urlSecret, name, secret)
		if err != nil {
			return BootFiles{}, err
		}
		return b.visitFiles(v, firmware)
	}
	h, err := b.p.bootHost(b.p.live.Load(), urlSecret, name, secret)
	if err != nil {
		return BootFiles{}, err
	}
	if !h.Boot.Fetched {
		err := b.p.update(ctx, func(tx *txn) error {
			if h, err := b.p.bootHost(tx.state, urlSecret, name, secret); err == nil && !h.Boot.Fetched {
				h = edit(h)
				h.Boot.Fetched = true
				tx.putHost(h)
			}
			return nil
		})
		if err != nil {
			b.p.log.Warn("cannot store that a boot file was fetched", "host", h.String(), "error", err)
		}
	}
	return b.files(h, firmware)
}

// files takes the architecture that the firmware said, if it did.
func (b Boots) files(h *hostRecord, firmware string) (BootFiles, error) {
	config := b.bootConfig(h.bootName())
	config.Network, config.Reboot, config.StayFirst = h.Boot.Network, h.Link.Capabilities.ByHand(), !h.Link.Capabilities.BootDevice
	return b.bootFiles(h.bootName(), h.ramdisk(firmware), firmware, config)
}

func (b Boots) bootFiles(name string, choice ramdiskChoice, firmware string, config agentapi.BootConfig) (BootFiles, error) {
	ramdisk, err := b.p.openRamdisk(choice)
	if err != nil {
		return BootFiles{}, err
	}
	url := b.p.bootFolder(name)
	if arch := knownArch(firmware); arch != "" {
		url += "-" + arch // so that the files come from the script's ramdisk, with nothing stored
	}
	return BootFiles{Ramdisk: ramdisk, URL: url, Config: mustJSON(config)}, nil
}

func (b Boots) bootConfig(name string) agentapi.BootConfig {
	publicKey, _ := x509.MarshalPKIXPublicKey(b.TLSKey().Public()) // it knows Ed25519
	return agentapi.BootConfig{
		Servers: strings.Split(b.p.cfg.AgentURL, ","),
		Pin:     agentapi.Pin(&x509.Certificate{RawSubjectPublicKeyInfo: publicKey}),
		Token:   api.Secret(name + "/" + b.p.digest(tokenSecret, name)),
	}
}
