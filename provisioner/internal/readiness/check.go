package readiness

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Site is what the daemon offers to an OS that is starting.
type Site struct {
	// PhoneHomeURL is where an OS reaches hostd. It is empty if there is no such listener.
	PhoneHomeURL string
	// Leases says that hostd's DHCP gives out addresses.
	Leases bool
}

// Check refuses a deployment whose start-up could not work on any of the hosts: one host, or
// those of a claim's pool. If there are none yet, it checks only what does not depend on them.
func (s Site) Check(d *record.Deployment, hosts iter.Seq[*record.Host]) error {
	if err := Suits(d.Startup, d.Kind, d.ConfigDrive); err != nil {
		return err
	}
	if d.FinishedDrive && d.Startup.Ready == api.ReadyPhoneHome {
		return api.Errorf(api.CodeInvalid, "hostd can add nothing to a finished config drive, so the OS cannot be told to phone home; pass --ready tcp:PORT or none")
	}
	var listener, first error
	if d.Startup.Ready == api.ReadyPhoneHome && s.PhoneHomeURL == "" {
		listener = api.Errorf(api.CodeNotConfigured, "an OS has nowhere to phone home to: start hostd with --ready-listen or --boot-listen, or pass --ready none")
	}
	for h := range hosts {
		err := cmp.Or(listener, s.checkOn(h, d))
		if err == nil || Instant(h) {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, listener)
}

func (s Site) checkOn(h *record.Host, d *record.Deployment) error {
	switch {
	case d.Startup.Handover == api.HandoverKexec && h.Link.Capabilities.Deploy:
		return api.Errorf(api.CodeUnsupported, "the host's backend starts the OS itself, so there can be no kexec; pass --handover reboot")
	case d.Startup.Ready.Port() != 0 && !s.Leases && len(record.Addresses(h.Spec.Network)) == 0:
		return api.Errorf(api.CodeNotConfigured, "hostd would have no address to try %s at, as it dials only the static addresses in "+
			"a host's spec.network and its own leases with --dhcp full; set one of those, or pass --ready phone-home or none", d.Startup.Ready)
	}
	return nil
}

// Suits refuses a start-up that an image of a kind, with a form of config drive, can never have.
func Suits(s api.Startup, kind api.ImageKind, drive api.ConfigDrive) error {
	switch live := kind == api.ImageLiveISO; {
	case live && s.Handover == api.HandoverKexec:
		return api.Errorf(api.CodeInvalid, "a live ISO is booted by firmware, so there can be no kexec; pass --handover reboot")
	case s.Ready != api.ReadyPhoneHome:
	case live:
		return api.Errorf(api.CodeInvalid, "a live ISO has no config drive, so it cannot be told to phone home; pass --ready tcp:PORT or none")
	case drive == api.ConfigDriveNone:
		return api.Errorf(api.CodeInvalid, "with no config drive the OS cannot be told to phone home; pass --ready tcp:PORT or none")
	}
	return nil
}

// Instant reports whether the host is a fake one, which has no OS and so is up at once.
func Instant(h *record.Host) bool { return h.Link.Driver == "fake" && h.Link.Capabilities.Deploy }

// Awaited says what is being waited for, to follow "waiting for".
func Awaited(ready api.Ready) string {
	if port := ready.Port(); port != 0 {
		return fmt.Sprintf("the OS to answer on port %d", port)
	}
	return "the OS to phone home"
}
