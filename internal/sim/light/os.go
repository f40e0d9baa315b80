package light

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/diskfs/go-diskfs/backend"
	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/diskfs/go-diskfs/partition/gpt"
	"go.yaml.in/yaml/v4"
	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// BrokenPartition is the name of a partition that keeps the OS on its disk from coming up.
const BrokenPartition = "hostsim-broken"

// firstBoot is what the OS takes from its config drive.
type firstBoot struct {
	UUID       string `json:"uuid"`
	InstanceID string `json:"instance-id"`
	Hostname   string `json:"local-hostname"`
	vendorData []byte
}

// runOS plays the OS on the machine's disk, as far as cloud-init's phone-home.
func (m *Machine) runOS(ctx context.Context) {
	if !m.osGoesOn(ctx) {
		return
	}
	if mirror, err := m.assemble(); err != nil {
		m.log("os: " + err.Error())
		return
	} else if mirror != "" {
		m.log("os: " + mirror)
	}
	for _, disk := range m.disks() {
		boot, err := readFirstBoot(disk.Path)
		if err != nil {
			m.log("os: " + err.Error())
			return
		}
		if boot == nil {
			continue
		}
		// cloud-init phones home once for each instance, and notes that before it tries.
		id := cmp.Or(boot.UUID, boot.InstanceID)
		m.mu.Lock()
		again := m.instance == id
		m.instance = id
		m.mu.Unlock()
		m.log("os: started as " + boot.Hostname)
		if !again {
			m.phoneHome(ctx, id, boot.vendorData)
		}
		return
	}
}

// osGoesOn waits while a fault holds the OS, and reports whether the power is still on.
func (m *Machine) osGoesOn(ctx context.Context) bool {
	for changed := load(m, &m.faultsChanged); m.Faults().HangOS && ctx.Err() == nil; changed = load(m, &m.faultsChanged) {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// readFirstBoot returns nil for a disk with no GPT, or no config drive in ISO 9660.
func readFirstBoot(path string) (*firstBoot, error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	const sector = 512
	table, err := gpt.Read(disk, sector, sector)
	if err != nil {
		return nil, nil //nolint:nilerr,nilnil // the disk holds no OS
	}
	var boot *firstBoot
	for _, p := range table.Partitions {
		switch p.Name {
		case BrokenPartition:
			return nil, errors.New("kernel panic - not syncing: this image is broken on purpose")
		case "config-2", "cidata":
			drive, err := iso9660.Read(backend.Sub(file.New(disk, true), p.GetStart(), p.GetSize()), p.GetSize(), 0, 2048)
			if err == nil {
				boot, err = readDrive(drive, p.Name)
			}
			if err != nil {
				return nil, fmt.Errorf("cannot read the config drive: %w", err)
			}
		}
	}
	return boot, nil
}

func readDrive(drive fs.FS, label string) (*firstBoot, error) {
	metaFile, vendorFile := "meta-data", "vendor-data"
	if label == "config-2" {
		metaFile, vendorFile = "openstack/latest/meta_data.json", "openstack/latest/vendor_data.json"
	}
	boot := new(firstBoot)
	meta, err := fs.ReadFile(drive, metaFile)
	if err == nil {
		err = json.Unmarshal(meta, boot)
	}
	boot.vendorData, _ = fs.ReadFile(drive, vendorFile) // most drives have none
	if err != nil || label != "config-2" || len(boot.vendorData) == 0 {
		return boot, err
	}
	var wrapped map[string]string
	err = json.Unmarshal(boot.vendorData, &wrapped)
	boot.vendorData = []byte(wrapped["cloud-init"])
	return boot, err
}

// phoneHome posts what cloud-init's module would. Its first pauses are shorter.
func (m *Machine) phoneHome(ctx context.Context, instance string, vendorData []byte) {
	var config struct {
		PhoneHome struct {
			URL   string
			Post  []string
			Tries int
		} `yaml:"phone_home"`
	}
	if !strings.HasPrefix(string(vendorData), "#cloud-config") || yaml.Unmarshal(vendorData, &config) != nil || config.PhoneHome.URL == "" {
		return
	}
	seed := sha256.Sum256([]byte(instance))
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed[:]).Public()) // ssh knows this type
	hostKey := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	m.log("os: host key " + hostKey)
	known, form := map[string]string{"instance_id": instance, "pub_key_ed25519": hostKey + " root@hostsim\n"}, url.Values{}
	for _, name := range config.PhoneHome.Post {
		form.Set(name, cmp.Or(known[name], "N/A"))
	}
	f := &fetcher{ctx, &http.Client{Transport: machine.MediaTransport(), Timeout: patience}}
	defer f.client.CloseIdleConnections()
	for try := range backoff.Tries(ctx, 50*time.Millisecond, 3*time.Second) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, config.PhoneHome.URL, strings.NewReader(form.Encode()))
		if err != nil || try == config.PhoneHome.Tries {
			m.log("os: failed to phone home")
			return
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if status, _, _ := f.try(req); status == http.StatusOK {
			m.log("os: phoned home")
			return
		}
	}
}
