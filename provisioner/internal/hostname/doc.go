// Package hostname makes the name that an OS takes, from a template such as web-{number} or {label.rack}-{serial}.
//
// A template is expanded once, so a later change of a label renames nothing. The package does no I/O.
package hostname
