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
	ID       string         `json:"id"`
	Image    string         `json:"image"`
	Checksum string         `json:"checksum,omitempty"`
	Origin   sealed[origin] `json:"origin"`
	// Tenant is whose share of the image cache it uses.
	Tenant   string        `json:"tenant"`
	Hostname string        `json:"hostname"`
	Hints    api.DiskHints `json:"hints,omitzero"`
	Disk     *api.Disk     `json:"disk,omitempty"`
}

func (d *deployment) view() *api.Deployment {
	if d == nil {
		return nil
	}
	return &api.Deployment{Image: d.Image, Checksum: d.Checksum, Hostname: d.Hostname, RootDisk: d.Disk}
}

func (d *deployment) id() string {
	if d == nil {
		return ""
	}
	return d.ID
}

func firstBootKey(id string) string { return "first-boot/" + id }

// newDeployment checks a request and stores its first-boot data. base is the
// deployment that a rebuild starts from.
func (tx *txn) newDeployment(h *hostRecord, request api.Provision, base *deployment) (d *deployment, err error) {
	d = &deployment{ID: uuid.NewString(), Tenant: h.Tenant, Hints: h.Spec.RootDisk}
	var from origin
	switch {
	case request.Image != "":
		from, err = tx.resolveImage(h.Scope, request.Image, request.Checksum)
		d.Image = origin{URL: request.Image}.shown().URL
	case base != nil:
		from, err = base.Origin.open(tx.p.key, base.ID)
		from.Checksum, d.Image = cmp.Or(request.Checksum, from.Checksum), base.Image
	default:
		err = api.Errorf(api.CodeInvalid, "name the image to write: a URL or the name of an image")
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(from.validate(!h.Link.Capabilities.Deploy), validateHints(request.RootDisk)); err != nil {
		return nil, err
	}
	switch {
	case request.RootDisk != api.DiskHints{}:
		d.Hints = request.RootDisk
	case base != nil:
		d.Hints, d.Disk = base.Hints, base.Disk
	}
	d.Origin, d.Checksum = seal(tx.p.key, d.ID, from), from.shown().Checksum

	boot := request.FirstBoot
	// Host names may hold an underscore, which DNS names may not.
	boot.Hostname = cmp.Or(boot.Hostname, strings.ReplaceAll(h.Name, "_", "-"))
	if err := validateFirstBoot(request.FirstBoot); err != nil {
		return nil, err
	}
	d.Hostname = boot.Hostname
	tx.putData(firstBootKey(d.ID), seal(tx.p.key, d.ID, boot))
	return d, nil
}

var hostnamePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)*$`)

func validateFirstBoot(boot api.FirstBoot) error {
	if name := boot.Hostname; name != "" && (len(name) > api.MaxNameLength || !hostnamePattern.MatchString(name)) {
		return api.Errorf(api.CodeInvalid, "host name %.80q: use letters, digits and '-', with up to 63 between dots", name)
	}
	size := len(boot.UserData) + len(boot.NetworkData) + len(boot.MetaData)
	for i, key := range boot.SSHKeys {
		if size += len(key); strings.Contains(key, "PRIVATE KEY") || len(strings.Fields(key)) < 2 || strings.ContainsAny(key, "\r\n") {
			return api.Errorf(api.CodeInvalid, "SSH key %d is not one line with a public key, as in a .pub file", i+1)
		}
	}
	if size > api.MaxFirstBootBytes {
		return api.Errorf(api.CodeTooLarge, "user data, network data, metadata and keys take %d bytes, and the limit is %d MiB",
			size, api.MaxFirstBootBytes>>20)
	}
	return cmp.Or(jsonObject("network data", boot.NetworkData), jsonObject("metadata", boot.MetaData))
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
	return images.Source{URL: from.URL, Checksum: from.Checksum, Scope: d.Tenant}, err
}
