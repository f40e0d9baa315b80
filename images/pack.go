package images

// Pack describes a verified OS image in the form that the agent streams.
type Pack struct {
	// VirtualSize is the size of the disk that the image describes.
	VirtualSize int64 `json:"virtualSize"`
}
