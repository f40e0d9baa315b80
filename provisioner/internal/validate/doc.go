// Package validate checks the parts of a request that can be judged by themselves
// or against their one host, without the store. Each error names the field and what it must be.
//
// The package does no I/O, reads no clock and changes nothing but a spec's defaults.
package validate
