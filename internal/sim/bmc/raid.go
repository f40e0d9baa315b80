package bmc

// RAIDFaults is what goes wrong with RAID.
type RAIDFaults struct{}

// raidState is what a BMC keeps about RAID. b.mu guards it.
type raidState struct{}

func (p *profile) raidRoutes(router) {}

// addRAID adds to the tree, or changes it, for a request of the path at.
func (b *BMC) addRAID(t tree, at string) {}

// describeRAID adds to the system, which is read often.
func (b *BMC) describeRAID(system object) {}
