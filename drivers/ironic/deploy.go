package ironic

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
)

// imageKeys are the parts of instance_info that belong to one deployment.
var imageKeys = []string{
	"image_source", "image_url", "image_checksum", "image_os_hash_algo", "image_os_hash_value",
	"image_disk_format", "image_type", "kernel", "ramdisk", "root_device", "configdrive",
}

func (m *machine) Deploy(ctx context.Context, job drivers.Job, d drivers.Deployment) (bool, error) {
	// Ironic would also take a file:// URL, which names a file of its own.
	if err := (images.Source{URL: d.ImageURL, Checksum: d.Checksum}).Validate(); err != nil {
		return false, err
	}
	if d.FirstBoot.ConfigDrive == api.ConfigDriveNoCloud {
		return false, api.Errorf(api.CodeUnsupported, "Ironic makes only config-2 drives; use that, or none")
	}
	m.private = urlSecrets(d.ImageURL)
	if strings.Contains(d.Checksum, "://") {
		m.private = append(m.private, urlSecrets(d.Checksum)...)
	}
	return m.advance(ctx, task{job, deployWork}, func(n *node, r record) (bool, error) {
		made := m.made(n, r)
		started := made == nodes.TargetActive || made == nodes.TargetRebuild
		switch {
		case n.foreign():
			return false, m.inUse(n)
		case started && (n.busy() || n.in(nodes.Active)):
			return n.in(nodes.Active), nil
		case started:
			return false, m.failure(n, "someone else has ended the deploy")
		case d.RootDisk != api.DiskHints{} && m.version < hintsVersion:
			return false, api.Errorf(api.CodeUnsupported, "an Ironic older than API 1.%d would ignore the root disk hints", hintsVersion)
		case n.in(nodes.Available):
			return false, m.startDeploy(ctx, n, r, nodes.TargetActive, d)
		case n.in(nodes.Active, nodes.DeployFail, nodes.Error):
			return false, m.startDeploy(ctx, n, r, nodes.TargetRebuild, d)
		case n.deployed():
			return false, m.tearDown(ctx, n, r)
		case n.in(nodes.Manageable):
			return false, m.move(ctx, n, r, to(nodes.TargetProvide))
		default:
			return false, m.manage(ctx, n, r)
		}
	})
}

func (*machine) WritesFinishedDrives() {}

func (m *machine) startDeploy(ctx context.Context, n *node, r record, verb nodes.TargetProvisionState, d drivers.Deployment) error {
	ask := to(verb)
	if d.FirstBoot.ConfigDrive != api.ConfigDriveNone {
		drive, err := configDrive(d)
		if err != nil {
			return err
		}
		ask.ConfigDrive, m.private = drive, append(m.private, drive)
	}
	patch := slices.Concat(n.dropImage(), imagePatch(d), r.hold(n))
	return m.move(ctx, n, r, ask, patch...)
}

// configDrive is built here, as Ironic's own builder takes only text for user data.
func configDrive(d drivers.Deployment) (string, error) {
	if finished := d.FirstBoot.Drive; len(finished) > 0 {
		return base64.StdEncoding.EncodeToString(finished), nil
	}
	iso, err := images.ConfigDrive(d.InstanceID, d.FirstBoot)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(iso) // a buffer does not fail
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

func imagePatch(d drivers.Deployment) []nodes.Patch {
	patch := []nodes.Patch{set("/instance_info/image_source", d.ImageURL)}
	digest := strings.ToLower(strings.TrimSpace(d.Checksum[strings.LastIndex(d.Checksum, ":")+1:]))
	switch {
	case strings.Contains(d.Checksum, "://"):
		patch = append(patch, set("/instance_info/image_checksum", d.Checksum))
	case len(digest) < 64:
		patch = append(patch, set("/instance_info/image_checksum", digest))
	default:
		patch = append(patch, set("/instance_info/image_os_hash_algo", fmt.Sprintf("sha%d", 4*len(digest))),
			set("/instance_info/image_os_hash_value", digest))
	}
	if d.RootDisk != (api.DiskHints{}) {
		patch = append(patch, set("/instance_info/root_device", hintsFor(d.RootDisk)))
	}
	return patch
}

// rootDevice is Ironic's hints, each of which starts with an operator.
type rootDevice struct {
	Name       string `json:"name,omitempty"`
	ByPath     string `json:"by_path,omitempty"`
	HCTL       string `json:"hctl,omitempty"`
	Serial     string `json:"serial,omitempty"`
	WWN        string `json:"wwn,omitempty"`
	Model      string `json:"model,omitempty"`
	Vendor     string `json:"vendor,omitempty"`
	Size       string `json:"size,omitempty"`
	Rotational *bool  `json:"rotational,omitempty"`
}

func hintsFor(h api.DiskHints) rootDevice {
	hint := func(operator, value string) string {
		if value == "" {
			return ""
		}
		return operator + " " + value
	}
	root := rootDevice{
		Name: hint("s==", h.DevicePath), HCTL: hint("s==", h.HCTL), Serial: hint("s==", h.Serial), WWN: hint("s==", h.WWN),
		Model: hint("<in>", h.ModelContains), Vendor: hint("<in>", h.VendorContains), Rotational: h.Rotational,
	}
	if strings.HasPrefix(h.DevicePath, "/dev/disk/by-path/") {
		root.Name, root.ByPath = "", root.Name
	}
	if h.MinSizeGiB > 0 {
		root.Size = fmt.Sprintf(">= %d", h.MinSizeGiB)
	}
	return root
}

func (n *node) dropImage() (patch []nodes.Patch) {
	for _, key := range imageKeys {
		if _, ok := n.InstanceInfo[key]; ok {
			patch = append(patch, remove("/instance_info/"+key))
		}
	}
	return patch
}

// dropInstance undoes the preparations for a deploy that Ironic never began.
func (n *node) dropInstance() []nodes.Patch {
	if n.deployed() || !n.ours() || n.Instance == "" {
		return nil
	}
	return append(n.dropImage(), remove("/instance_uuid"))
}
