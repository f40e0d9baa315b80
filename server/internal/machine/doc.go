// Package machine serves what managed machines call: boot files for BMCs and firmware, the agent's
// protocol, and an OS's phone-home.
//
// Its clients have no API token. A boot's file and a phone-home need the secret in their URL, and an agent needs its
// boot's token and its own TLS key. An error on the boot listener gives no details.
//
// It reaches the provisioner only through provisioner.Boots.
package machine
