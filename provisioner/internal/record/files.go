package record

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// File is the name under which a file of a rescue is served. It is empty for a disk image.
type File string

// The files.
const (
	FileISO    File = "rescue.iso"
	FileKernel File = "vmlinuz"
	FileInitrd File = "initrd.img"
	// FileFirmware marks a file that is served under its own name.
	FileFirmware File = "firmware"
)

// Blame says which of a netboot image's files an error is about.
func (f File) Blame(err error) error {
	if noun := map[File]string{FileKernel: "kernel", FileInitrd: "initrd"}[f]; noun != "" && err != nil {
		return fmt.Errorf("the %s: %w", noun, err)
	}
	return err
}

// Files returns where each file of the image comes from. Only a netboot image has two, of which the kernel is the last.
func (o Origin) Files() []Origin {
	if o.Initrd == "" {
		if o.Live {
			o.File = FileISO
		}
		return []Origin{o}
	}
	kernel := o
	kernel.File, kernel.Netboot = FileKernel, api.Netboot{}
	initrd := kernel
	initrd.File, initrd.URL = FileInitrd, o.Initrd
	if o.InitrdChecksum != "" || !strings.Contains(o.Checksum, "://") { // one checksum file can list both
		initrd.Checksum = o.InitrdChecksum
	}
	if !SameServer(o.URL, o.Initrd) {
		initrd.Login = api.Login{}
	}
	return []Origin{initrd, kernel}
}

// SameServer reports whether two URLs have one scheme, host and port.
func SameServer(a, b string) bool {
	first, err := url.Parse(a)
	second, otherErr := url.Parse(b)
	return err == nil && otherErr == nil && first.Scheme == second.Scheme && strings.EqualFold(first.Host, second.Host)
}
