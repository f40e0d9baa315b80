package record

import (
	"cmp"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// Deployment is one OS for one host. It holds all that writing it needs, so
// nothing that is deleted meanwhile can get in the way. Its methods take nil.
type Deployment struct {
	// InstanceID is told to the OS, and names the stored first-boot data.
	InstanceID string `json:"id"`
	Image      string `json:"image"`
	Checksum   string `json:"checksum,omitempty"`
	// Kind is empty for a disk image.
	Kind api.ImageKind `json:"kind,omitempty"`
	// Digest is set once a live ISO has been verified, and fixes the bytes that are served from then on.
	Digest   string         `json:"digest,omitempty"`
	Origin   Sealed[Origin] `json:"origin"`
	Hostname string         `json:"hostname"`
	Hints    api.DiskHints  `json:"hints,omitzero"`
	Disk     *api.Disk      `json:"disk,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`

	// Mirror is set for an OS on two disks. Unmirrored keeps the host's spec from asking for that.
	Mirror     *Mirror `json:"mirror,omitempty"`
	Unmirrored bool    `json:"unmirrored,omitempty"`
	// Written is the digest of the disk image that the agent wrote. A checksum file or a tag does not tell that later.
	Written string `json:"written,omitempty"`

	// HostnameTemplate is set for a claim whose Hostname is made from its host, when it is bound.
	HostnameTemplate string `json:"hostnameTemplate,omitempty"`

	// AllowUnbootable and IgnoreInventory are as in the request.
	AllowUnbootable bool `json:"allowUnbootable,omitempty"`
	IgnoreInventory bool `json:"ignoreInventory,omitempty"`

	Startup     api.Startup     `json:"startup,omitzero"`
	ConfigDrive api.ConfigDrive `json:"configDrive,omitempty"`
	// FinishedDrive says that the request brought the whole config drive, to which hostd can add nothing.
	FinishedDrive bool `json:"finishedDrive,omitempty"`
	// OwnNetwork says that the host's spec.network is not used, as when the request brought
	// network data. Otherwise Network is the spec's, as it was when the host got the deployment.
	OwnNetwork bool         `json:"ownNetwork,omitempty"`
	Network    *api.Network `json:"network,omitempty"`
}

// ID is the instance id, or "" for no deployment.
func (d *Deployment) ID() string {
	if d == nil {
		return ""
	}
	return d.InstanceID
}

// Live reports whether the deployment is a live ISO.
func (d *Deployment) Live() bool { return d != nil && d.Kind == api.ImageLiveISO }

// Served reports whether the deployment is a live ISO that has been verified.
func (d *Deployment) Served() bool { return d.Live() && d.Digest != "" }

// Origin is where an image comes from. It is stored sealed, since the query of
// a URL can be a signature.
type Origin struct {
	URL      string `json:"url"`
	Checksum string `json:"checksum"`
	// Unverified is set for a file that may go without a checksum, to the id of the deployment or other work that
	// it is for. That work stores the digest of its first download, and gives it as Checksum from then on.
	Unverified string `json:"unverified,omitempty"`
	// Upload, in place of URL, is the uid of the image whose uploaded file it is.
	Upload string    `json:"upload,omitempty"`
	Login  api.Login `json:"login,omitzero"`
	Arch   string    `json:"arch,omitempty"`
	// Tenant is the uid of the tenant whose part of the cache holds it. Tenants
	// share no cached image, so knowing a checksum gets nobody another's file.
	Tenant string `json:"tenant"`
	// Confined is set when a tenant chose the URLs, which must then lie in the allowed places.
	Confined bool `json:"confined,omitempty"`
	Live     bool `json:"live,omitempty"`
	// Netboot has an initrd if URL is a kernel's.
	api.Netboot
	// File is set only in what Files returns.
	File File `json:"-"`

	// These are only passed on from a named image. A deployment stores its own.
	Startup     api.Startup     `json:"-"`
	ConfigDrive api.ConfigDrive `json:"-"`
}

// Kind is the kind of the image.
func (o Origin) Kind() api.ImageKind {
	switch {
	case o.Initrd != "":
		return api.ImageNetboot
	case o.Live:
		return api.ImageLiveISO
	}
	return api.ImageDisk
}

// HasDigest reports whether the origin always means the same bytes. A checksum file or a registry's tag can move on.
func (o Origin) HasDigest() bool {
	if o.Checksum == "" {
		return strings.Contains(o.URL, "@sha256:")
	}
	return !strings.Contains(o.Checksum, "://")
}

// WithoutQuery is a URL as it may be shown.
func WithoutQuery(url string) string {
	url, _, _ = strings.Cut(url, "?")
	return url
}

// Arch is the machine's architecture, or "" if it is not known.
func (h *Host) Arch() string { return cmp.Or(h.Spec.Arch, h.KnownHardware().Arch) }

// CheckRuns says why the host's driver cannot boot a deployment.
func (h *Host) CheckRuns(d *Deployment) error {
	if boot := h.Link.Capabilities.Boot; d.Live() && boot != api.BootByVirtualMedia && boot != api.BootByHTTP {
		return api.Errorf(api.CodeUnsupported,
			"a live ISO boots by virtual media or UEFI HTTP boot, and this host's BMC address has neither; see `hostctl driver list`")
	}
	if d.Mirrored() && h.Link.Capabilities.Deploy {
		return api.Errorf(api.CodeUnsupported, "the host's backend writes the OS itself, so hostd cannot mirror it; pass --mirror=false")
	}
	return nil
}
