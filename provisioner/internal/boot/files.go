package boot

import (
	"context"
	"crypto/x509"
	"log/slog"
	"strings"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Config is how machines reach the daemon, and what they are given.
type Config struct {
	DB  *database.DB
	Log *slog.Logger
	// These are the settings of the same names in provisioner.Config.
	BootURL, AgentURL, RamdiskDir string
	ServesLoaders                 bool
	// OpenRamdisk opens the ramdisk in a folder.
	OpenRamdisk func(dir string) (*images.Ramdisk, error)
}

// Service is safe for concurrent use.
type Service struct {
	Config

	mu sync.Mutex
	// discovering has the discovery boots in progress, by MAC address.
	discovering map[string]Discovery
}

// New returns a service with no discovery boots in progress.
func New(cfg Config) *Service { return &Service{Config: cfg, discovering: map[string]Discovery{}} }

// Check says what would keep the agent from being booted on the host.
func (s *Service) Check(h *record.Host) error {
	if s.BootURL == "" || s.AgentURL == "" {
		return api.Errorf(api.CodeNotConfigured, "the agent cannot be booted: start hostd with --boot-listen and --agent-listen")
	}
	byNetwork := h.Link.Capabilities.Boot == api.BootByNetwork
	if byNetwork {
		if err := s.DB.State().CheckRecognisable(h); err != nil {
			return err
		}
	}
	ramdisk, err := s.open(h.Ramdisk(""))
	if err != nil {
		return err
	}
	defer ramdisk.Close()
	if s.ServesLoaders && byNetwork { // otherwise a missing loader would be noticed only when the machine asks for it
		_, err = ramdisk.PickLoader(h.Spec.BootMode, h.Spec.SecureBoot)
	}
	return err
}

// Files is what one boot is made of. The caller closes the Ramdisk.
type Files struct {
	Ramdisk *images.Ramdisk
	// Config is the content of the per-boot archive. It holds the boot's token.
	Config []byte
	// URL is the folder that the files are served from.
	URL string
}

// Files returns the files of the boot in a URL, and notes that they were fetched.
func (s *Service) Files(ctx context.Context, name, secret string) (Files, error) {
	secret, arch, _ := strings.Cut(secret, "-")
	if err := s.Verify(forURL, name, secret); err != nil {
		return Files{}, err
	}
	if d, ok := ParseDiscovery(name); ok {
		return s.discoveryFiles(d, arch)
	}
	h, err := s.Host(name)
	if err != nil {
		return Files{}, err
	}
	s.note(ctx, h, record.BootSeen{Fetched: true})
	return s.hostFiles(h, arch)
}

// Saw stores a sighting of the host's current boot. It writes only if something is new, so a
// boot costs a few commits however many requests it takes.
func (s *Service) Saw(ctx context.Context, h *record.Host, seen record.BootSeen) error {
	if seen.ID = h.Boot.ID; h.Boot.Merge(seen) == h.Boot {
		return nil
	}
	return s.DB.Store(ctx, func(tx *rules.Tx) { tx.SawBoot(h.UID, seen) })
}

// note is Saw for a sighting that serves only to explain a boot, which goes on without it.
func (s *Service) note(ctx context.Context, h *record.Host, seen record.BootSeen) {
	if err := s.Saw(ctx, h, seen); err != nil {
		s.Log.Warn("cannot store how far a boot has got", "host", h.String(), "error", err)
	}
}

// hostFiles takes the architecture that the firmware reported, which can be empty.
func (s *Service) hostFiles(h *record.Host, arch string) (Files, error) {
	can := h.Link.Capabilities
	return s.files(nameOf(h), h.Ramdisk(arch), arch, agentapi.BootConfig{Network: h.Boot.Network, Reboot: can.ByHand(), StayFirst: !can.BootDevice})
}

// files completes the agent's settings with how it reaches and proves itself to the daemon.
func (s *Service) files(name string, choice record.RamdiskChoice, arch string, config agentapi.BootConfig) (Files, error) {
	ramdisk, err := s.open(choice)
	if err != nil {
		return Files{}, err
	}
	url := s.folder(name)
	if record.KnownArch(arch) != "" {
		url += "-" + arch // so that the kernel comes from the same ramdisk as the boot script, with nothing stored
	}
	publicKey, _ := x509.MarshalPKIXPublicKey(TLSKey(s.DB.Site.Key).Public()) // this cannot fail for an Ed25519 key
	config.Servers, config.Pin = strings.Split(s.AgentURL, ","), agentapi.Pin(&x509.Certificate{RawSubjectPublicKeyInfo: publicKey})
	config.Token = api.Secret(name + "/" + s.secret(ForToken, name))
	return Files{Ramdisk: ramdisk, URL: url, Config: record.JSON(config)}, nil
}
