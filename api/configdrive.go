package api

// ConfigDrive is the form in which an OS is given its first-boot data.
type ConfigDrive string

// The forms of config drive. The empty one means ConfigDriveOpenStack.
const (
	// ConfigDriveOpenStack is read by cloud-init and Ignition.
	ConfigDriveOpenStack ConfigDrive = "config-2"
	// ConfigDriveNoCloud is cloud-init's own, labelled cidata.
	ConfigDriveNoCloud ConfigDrive = "nocloud"
	// ConfigDriveNone adds no partition to the image.
	ConfigDriveNone ConfigDrive = "none"
)
