package api

import "time"

// Lease is the last use of an address that hostd's DHCP gives out.
type Lease struct {
	Address string    `json:"address"`
	MAC     string    `json:"mac,omitempty" doc:"Left out for an address that a machine found to be in use already."`
	Expires time.Time `json:"expires" doc:"A lease is kept after this, so that its machine gets the same address again."`
	Host    *Ref      `json:"host,omitempty" doc:"The host that has the MAC."`
}
