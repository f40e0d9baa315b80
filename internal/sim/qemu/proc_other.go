//go:build !linux

package qemu

import "syscall"

// dieWithParent has no equivalent here, which is why New refuses to run.
func dieWithParent() *syscall.SysProcAttr { return nil }
