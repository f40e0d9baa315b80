package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// deployment is one OS for one host. It holds all that writing it needs, so
// nothing that is deleted meanwhile can get in the way.
type deployment struct {
	// ID is the instance id, and names the stored first-boot data.
	ID       string `json:"id"`
	Image    string `json:"image"`
	Checksum string `json:"checksum,omitempty"`
	// Kind is empty for a disk image. Digest is what a live ISO was found to have.
	Kind     api.ImageKind  `json:"kind,omitempty"`
	Digest   string         `json:"digest,omitempty"`
	Origin   sealed[origin] `json:"origin"`
	Hostname string         `json:"hostname"`
	Hints    api.DiskHints  `json:"hints,omitzero"`
	Disk     *api.Disk      `json:"disk,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`

	ConfigDrive api.ConfigDrive `json:"configDrive,omitempty"`
	// OwnNetwork says that the request brought network data. If not, Network is the host's, resolved.
	OwnNetwork bool         `json:"ownNetwork,omitempty"`
	Network    *api.Network `json:"network,omitempty"`
}

func (d *deployment) view() *api.Deployment {
	if d == nil {
		return nil
	}
	return &api.Deployment{Image: d.Image, ImageKind: d.Kind, ConfigDrive: d.ConfigDrive, Checksum: d.Checksum, Hostname: d.Hostname, RootDisk: d.Disk, Addresses: d.Network.Addresses(), Warnings: d.Warnings}
}

func (d *deployment) id() string {
	if d == nil {
		return ""
	}
	return d.ID
}

// rootDiskHints are the pending deployment's, or else the spec's as it is now.
func (h *hostRecord) rootDiskHints() api.DiskHints {
	hints := cmp.Or(h.Pending.Hints, h.Spec.RootDisk)
	if hints == (api.DiskHints{}) && h.Life.Task.Verb == api.VerbRebuild && h.Pending.Disk == nil && !h.Link.Capabilities.Deploy {
		// Nobody knows which disk an adopted host's OS is on, so it must be the only one.
		hints.MinSizeGiB = 4
	}
	return hints
}

func firstBootKey(id string) string { return "first-boot/" + id }

// deployTarget is the host or claim that a deployment is made for.
type deployTarget struct {
	scope api.Scope
	name  string
	// fetched says that hostd, and not a backend, may have to download the image.
	fetched bool
}

// newDeployment checks a request and stores its first-boot data. base is the
// deployment that a rebuild starts from.
func (tx *txn) newDeployment(call Call, target deployTarget, request api.Provision, base *deployment) (d *deployment, err error) {
	d = &deployment{ID: uuid.NewString()}
	var from origin
	switch {
	case request.Image != "":
		from, err = tx.resolveImage(call, target.scope, request.Image, request.Checksum)
		d.Image = origin{URL: request.Image}.shown().URL
		if strings.Contains(request.Image, "://") {
			from.Live = request.ImageKind == api.ImageLiveISO || (request.ImageKind == "" && base.live())
		}
	case base != nil:
		from, err = base.Origin.open(tx.p.key, base.ID)
		from.Checksum, d.Image = cmp.Or(request.Checksum, from.Checksum), base.Image
		if call.Confined && request.Checksum != "" {
			// The login is the image's owner's, and a checksum can name another file.
			from.Confined, from.Login = true, api.Login{}
		}
	default:
		err = api.Errorf(api.CodeInvalid, "name the image to write: a URL or the name of an image")
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(tx.p.checkOrigin(from, target.fetched), validateHints(request.RootDisk)); err != nil {
		return nil, err
	}
	switch {
	case request.ImageKind != "" && request.ImageKind != from.kind():
		return nil, api.Errorf(api.CodeInvalid, "the image's kind is %s, not %.40q", from.kind(), request.ImageKind)
	case base != nil && base.live() != from.Live:
		return nil, api.Errorf(api.CodeInvalid, "a rebuild cannot change between a disk image and a live ISO; deprovision the host first")
	case from.Live:
		d.Kind, d.OwnNetwork = api.ImageLiveISO, true
		d.Origin, d.Checksum = seal(tx.p.key, d.ID, from), from.shown().Checksum
		tx.putData(firstBootKey(d.ID), seal(tx.p.key, d.ID, api.FirstBoot{}))
		return d, checkLive(request)
	case request.RootDisk != api.DiskHints{}:
		d.Hints = request.RootDisk
	case base != nil:
		d.Hints, d.Disk = base.Hints, base.Disk
	}
	d.Origin, d.Checksum = seal(tx.p.key, d.ID, from), from.shown().Checksum

	boot := request.FirstBoot
	// Host names may hold an underscore, which DNS names may not.
	boot.Hostname = cmp.Or(boot.Hostname, strings.ReplaceAll(target.name, "_", "-"))
	// A named image has its own form of drive. Otherwise a rebuild keeps the last.
	usual := from.ConfigDrive
	if request.Image == "" || strings.Contains(request.Image, "://") {
		usual = base.driveForm()
	}
	boot.ConfigDrive = cmp.Or(boot.ConfigDrive, usual)
	if err := cmp.Or(validateFirstBoot(request.FirstBoot), checkDriveCarries(boot)); err != nil {
		return nil, err
	}
	d.ConfigDrive, d.Hostname, d.OwnNetwork = boot.ConfigDrive, boot.Hostname, len(boot.NetworkData) > 0
	if d.ConfigDrive == api.ConfigDriveNone {
		d.Hostname, d.OwnNetwork = "", true
	}
	tx.putData(firstBootKey(d.ID), seal(tx.p.key, d.ID, boot))
	return d, nil
}

var hostnamePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*$`)

func validateFirstBoot(boot api.FirstBoot) error {
	if name := boot.Hostname; name != "" && (len(name) > api.MaxNameLength || !hostnamePattern.MatchString(name)) {
		return api.Errorf(api.CodeInvalid, "host name %.80q: use letters, digits and '-', with up to 63 between dots", name)
	}
	for i, key := range boot.SSHKeys {
		if strings.Contains(key, "PRIVATE KEY") || len(strings.Fields(key)) < 2 || strings.ContainsAny(key, "\r\n") {
			return api.Errorf(api.CodeInvalid, "SSH key %d is not one line with a public key, as in a .pub file", i+1)
		}
	}
	if size := firstBootBytes(boot); size > api.MaxFirstBootBytes {
		return api.Errorf(api.CodeTooLarge, "user data, network data, metadata and keys take %d bytes, and the limit is %d MiB",
			size, api.MaxFirstBootBytes>>20)
	}
	return cmp.Or(jsonObject("network data", boot.NetworkData), jsonObject("metadata", boot.MetaData))
}

func firstBootBytes(boot api.FirstBoot) int {
	size := len(boot.UserData) + len(boot.NetworkData) + len(boot.MetaData)
	for _, key := range boot.SSHKeys {
		size += len(key)
	}
	return size
}

func jsonObject(what string, data []byte) error {
	var fields map[string]json.RawMessage
	if len(data) > 0 && (json.Unmarshal(data, &fields) != nil || fields == nil) {
		return api.Errorf(api.CodeInvalid, "the %s is not a JSON object", what)
	}
	return nil
}

func (p *Provisioner) firstBoot(ctx context.Context, id string) (api.FirstBoot, error) {
	data, err := p.store.Read(ctx, firstBootKey(id))
	if err != nil {
		return api.FirstBoot{}, err
	}
	if data == nil {
		return api.FirstBoot{}, api.Errorf(api.CodeConflict, "the host was given another deployment meanwhile; ask again")
	}
	return sealed[api.FirstBoot](data).open(p.key, id)
}

// inherit fills in what a rebuild leaves out.
func inherit(boot, old api.FirstBoot) api.FirstBoot {
	boot.Hostname = cmp.Or(boot.Hostname, old.Hostname)
	if boot.SSHKeys == nil {
		boot.SSHKeys = old.SSHKeys
	}
	if boot.UserData == nil {
		boot.UserData = old.UserData
	}
	if boot.NetworkData == nil {
		boot.NetworkData = old.NetworkData
	}
	if boot.MetaData == nil {
		boot.MetaData = old.MetaData
	}
	return boot
}

func (p *Provisioner) source(d *deployment) (images.Source, error) {
	from, err := d.Origin.open(p.key, d.ID)
	from.Checksum = cmp.Or(d.Digest, from.Checksum)
	return p.sourceOf(from), err
}

// pendingSource is the source of the host's next image, for the host's architecture.
func (p *Provisioner) pendingSource(h *hostRecord) (images.Source, error) {
	source, err := p.source(h.Pending)
	source.Arch = cmp.Or(source.Arch, h.Spec.Arch, h.hardware().Arch)
	return source, err
}
