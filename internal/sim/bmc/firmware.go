package bmc

// FirmwareFaults is what goes wrong with firmware updates.
type FirmwareFaults struct{}

// firmwareState is what a BMC keeps about firmware updates. b.mu guards it.
type firmwareState struct{}

func (p *profile) firmwareRoutes(router) {}

// addFirmware adds to the tree, or changes it, for a request of the path at.
func (b *BMC) addFirmware(t tree, at string) {}

// describeFirmware adds to the system, which is read often.
func (b *BMC) describeFirmware(system object) {}
