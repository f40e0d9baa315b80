// Package ipmikey reads an IPMI BMC key (Kg) as people write it.
package ipmikey
