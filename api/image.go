package api

// Image gives a name to an OS image.
type Image struct {
	Meta
	Spec ImageSpec `json:"spec"`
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
)

// ImageSpec says where an image is and who may use it.
type ImageSpec struct {
	Kind     ImageKind `json:"kind,omitempty" enum:"disk,live-iso" doc:"The default is disk."`
	URL      string    `json:"url" doc:"Returned without its query, which can hold a signature."`
	Checksum string    `json:"checksum" doc:"A digest, or the URL of a checksum file."`
	Tenants  []string  `json:"tenants,omitempty" doc:"The tenants that may use it from their own namespaces. * is all."`
}
