// Package agent is the program that runs on a machine in place of its OS. It
// takes jobs from the daemon: to inspect, to write an image, to wipe and to kexec.
//
// Before a job touches a disk, the agent checks that it is on the intended
// machine. No job runs twice. It dials only the daemon, whose key is pinned,
// reaches disks only through a Machine, and runs no other program. It mounts
// a disk only for a kexec, and only after the daemon has ended its boot.
package agent
