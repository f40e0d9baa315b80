//go:build !unix

package plugin

import (
	"io/fs"
	"os/exec"
)

// Without Unix owners and process groups, no plugin is trusted.

func ownGroup(*exec.Cmd)            {}
func killGroup(*exec.Cmd)           {}
func trustedOwner(fs.FileInfo) bool { return false }
