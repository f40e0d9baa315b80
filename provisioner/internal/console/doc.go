// Package console shares a host's serial console between its recording and the one
// person who may be attached, since many BMCs allow a single session.
//
// The recording is plain text, and is kept in memory only. Each line is marked with who
// held the host when it was printed, and a tenant is given only its own. Where a
// session runs inside the BMC's command line, only an administrator's keys reach it.
//
// The package stores nothing, and nothing waits for it.
package console
