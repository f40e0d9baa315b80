//go:build !linux

package disk

import (
	"errors"
	"fmt"
	"os"
)

func openBlock(path string) (*Disk, error) {
	return nil, fmt.Errorf("%s: block devices can be written only on Linux", path)
}

func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }
func zeroOut(*os.File, int64, int64) error   { return errors.ErrUnsupported }
func startWriteback(*os.File, int64, int64)  {}
func dropCache(*os.File) error               { return nil }

// NextData returns off, since holes are looked for only on Linux.
func NextData(_ *os.File, off, _ int64) int64 { return off }

// Device returns the disk, which is a regular file.
func (d *Disk) Device() (Device, error) { return d, nil }
