package bmc

// BIOSFaults is what goes wrong with BIOS settings and Secure Boot.
type BIOSFaults struct{}

// biosState is what a BMC keeps about BIOS settings and Secure Boot. b.mu guards it.
type biosState struct{}

func (p *profile) biosRoutes(router) {}

// addBIOS adds to the tree, or changes it, for a request of the path at.
func (b *BMC) addBIOS(t tree, at string) {}

// describeBIOS adds to the system, which is read often.
func (b *BMC) describeBIOS(system object) {}
