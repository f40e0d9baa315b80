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
func (p *Provisioner) bootURL(h *hostRecord) string {
	return fmt.Sprintf("%s/boot/%s/%s", p.cfg.BootURL, h.bootName(), p.digest(urlSecret, h.bootName()))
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
	if h.Link.Capabilities.Boot == api.BootByNetwork && len(h.macs()) == 0 {
		return api.Errorf(api.CodeNotConfigured, "a network boot needs the host's MAC address: `hostctl host set NAME --mac MAC`")
	}
	ramdisk, err := p.cfg.seams.openRamdisk()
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
	return ed25519.NewKeyFromSeed(b.p.key.Derive("agent-tls"))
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
	return b.files(h)
}

func (b Boots) files(h *hostRecord) (BootFiles, error) {
	ramdisk, err := b.p.cfg.seams.openRamdisk()
	if err != nil {
		return BootFiles{}, err
	}
	publicKey, _ := x509.MarshalPKIXPublicKey(b.TLSKey().Public()) // it knows Ed25519
	return BootFiles{Ramdisk: ramdisk, URL: b.p.bootURL(h), Config: mustJSON(agentapi.BootConfig{
		Servers: []string{b.p.cfg.AgentURL},
		Network: h.Boot.Network,
		Pin:     agentapi.Pin(&x509.Certificate{RawSubjectPublicKeyInfo: publicKey}),
		Token:   api.Secret(h.bootName() + "/" + b.p.digest(tokenSecret, h.bootName())),
		Reboot:  h.Link.Capabilities.ByHand(), StayFirst: !h.Link.Capabilities.BootDevice,
	})}, nil
}
