// Package readiness knows how hostd learns that an OS is up: which checks can work, what
// cloud-init is told, whose sign counts, and which addresses an OS has and may be dialled at.
//
// An address is dialled only if hostd leased it or an administrator gave it. One that a
// tenant chose, in network data or by phoning home, never is. The package does no I/O.
package readiness
