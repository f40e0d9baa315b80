package api

// Image gives a name to an OS image.
type Image struct {
	Meta
	Spec   ImageSpec   `json:"spec"`
	Status ImageStatus `json:"status"`
}

// NewImage is a request to name an OS image.
type NewImage struct {
	NewMeta
	Spec ImageSpec `json:"spec"`
}

// ImageKind says what is done with an image.
type ImageKind string

// The kinds of image.
const (
	// ImageDisk is written to the root disk.
	ImageDisk ImageKind = "disk"
	// ImageLiveISO is booted, and never written.
	ImageLiveISO ImageKind = "live-iso"
	// ImageNetboot is a kernel and an initrd. It rescues a host that boots from the network, and cannot be provisioned.
	ImageNetboot ImageKind = "netboot"
)

// ImageSpec says where an image is and who may use it.
type ImageSpec struct {
	Kind     ImageKind `json:"kind,omitempty" enum:"disk,live-iso,netboot" doc:"The default is disk. The URL of a netboot image is its kernel's."`
	URL      string    `json:"url,omitempty" doc:"http, https, oci or oci+http. Returned without its query, which can hold a signature."`
	Upload   bool      `json:"upload,omitempty" doc:"In place of a URL: the file is sent with a PUT to the image's /file."`
	Checksum string    `json:"checksum,omitempty" doc:"A digest, or the URL of a checksum file. An upload and an oci URL need none."`
	Arch     string    `json:"arch,omitempty" enum:"amd64,arm64" doc:"Picks from a registry's index. The default is each host's own."`
	Username string    `json:"username,omitempty" doc:"Sent with the password to the URL's own origin only."`
	Password Secret    `json:"password,omitempty" writeOnly:"true"`
	Tenants  []string  `json:"tenants,omitempty" doc:"The tenants that may use it from their own namespaces. * is all."`

	// Netboot is only for an image of that kind.
	Netboot

	ConfigDrive ConfigDrive `json:"configDrive,omitempty" enum:"config-2,nocloud,none" doc:"How its OS gets first-boot data. The default is config-2."`
	// Startup has the defaults of whatever is provisioned with the image.
	Startup
}

// ImageState says how far the daemon has got with an image.
type ImageState string

// The states of an image.
const (
	ImageAwaitingUpload ImageState = "awaiting-upload"
	ImageFetching       ImageState = "fetching"
	// ImageReady was verified. If it has been evicted since, it is fetched again when it is needed.
	ImageReady ImageState = "ready"
	// ImageFailed can still be given to a host, which tries the image afresh.
	ImageFailed ImageState = "failed"
)

// ImageStatus is what the daemon found when it fetched an image.
type ImageStatus struct {
	State       ImageState `json:"state" enum:"awaiting-upload,fetching,ready,failed"`
	Format      string     `json:"format,omitempty" doc:"raw or qcow2."`
	Compression string     `json:"compression,omitempty" doc:"gzip, xz, zstd or bzip2."`
	VirtualSize int64      `json:"virtualSize,omitempty" doc:"The size of the disk that it describes, in bytes."`
	Digest      string     `json:"digest,omitempty" doc:"Of the bytes as fetched, as ALGO:HEX."`
	Progress    *Progress  `json:"progress,omitempty"`
	Error       *Error     `json:"error,omitempty" doc:"While the state is fetching, hostd will try again by itself."`
	Warnings    []string   `json:"warnings,omitempty"`
}

// ConfigDrive is the form in which an OS is given its first-boot data.
type ConfigDrive string

// The forms of config drive. The empty one means ConfigDriveOpenStack.
const (
	// ConfigDriveOpenStack is read by cloud-init, and by Ignition on its openstack platform.
	ConfigDriveOpenStack ConfigDrive = "config-2"
	// ConfigDriveNoCloud is cloud-init's own, labelled cidata.
	ConfigDriveNoCloud ConfigDrive = "nocloud"
	// ConfigDriveNone adds no partition to the image.
	ConfigDriveNone ConfigDrive = "none"
)
