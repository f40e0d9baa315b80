package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

func hostCells(h api.Host) []string {
	s := h.Status
	detail := join(", ", s.Step, progressText(s.Progress), prefixed("waiting for ", s.Waiting))
	switch {
	case s.Error != nil:
		detail = fmt.Sprintf("%s: %s", s.Error.Code, s.Error.Message)
	case h.Spec.Maintenance != "":
		detail = "maintenance: " + h.Spec.Maintenance
	case detail == "" && s.Deployment != nil:
		detail = s.Deployment.Image
	case detail == "" && s.Adopted:
		detail = "adopted"
	}
	return []string{string(s.State), string(s.Power), string(s.Disks), h.Spec.BMC.Address, age(s.Since), shorten(detail, 60)}
}

func describeHost(t *table, h api.Host) {
	s := h.Status
	t.field("State", join(", ", string(s.State)+prefixed(" for ", age(s.Since)),
		when(s.Adopted, "adopted"), when(h.Spec.Protected, "protected")))
	t.field("Maintenance", h.Spec.Maintenance)
	t.field("Step", join(", ", s.Step, progressText(s.Progress)))
	t.field("Waiting for", s.Waiting)
	t.field("Agent boot", string(s.Boot))
	if e := s.Error; e != nil {
		t.field("Error", errorText(&e.Error), join(", ", prefixed("in step ", e.Step), prefixed("at ", clock(e.At)),
			when(e.Attempts > 1, fmt.Sprintf("after %d attempts", e.Attempts))))
	}
	t.field("Next", hostAdvice(h))
	if s.Deletion != nil {
		t.field("Delete by", fmt.Sprintf("%s, in %s", clock(s.Deletion.Deadline), span(time.Until(s.Deletion.Deadline))))
	}
	t.field("Power", string(s.Power)+when(!s.PowerSeenAt.IsZero(), ", seen "+age(s.PowerSeenAt)+" ago"))
	t.field("Disks", string(s.Disks))
	if d := s.Deployment; d != nil {
		t.field("Image", d.Image)
		t.field("Hostname", d.Hostname)
		if disk := d.RootDisk; disk != nil {
			t.field("Root disk", join(", ", disk.Name, byteSize(disk.SizeBytes), disk.Model, prefixed("serial ", disk.Serial)))
		}
	}
	t.field("BMC", join(", ", h.Spec.BMC.Address, prefixed("credential ", h.Spec.BMC.Credential)))
	t.field("Certificate", cmp.Or(h.Spec.BMC.Fingerprint, when(h.Spec.BMC.CACert != "", "checked against a CA"), s.Fingerprint))
	t.field("MAC", h.Spec.MAC)
	if hw := s.Hardware; hw != nil {
		sizes := make([]string, len(hw.DiskBytes))
		for i, size := range hw.DiskBytes {
			sizes[i] = byteSize(size)
		}
		t.field("Hardware", systemText(hw.System), join(", ", when(hw.CPUs > 0, fmt.Sprintf("%d CPUs", hw.CPUs)),
			when(hw.MemoryBytes > 0, byteSize(hw.MemoryBytes)+" of memory"), prefixed("disks of ", strings.Join(sizes, " + "))))
	}
	t.field("Settings", join(", ", prefixed("boot mode ", string(h.Spec.BootMode)), prefixed("inspect ", string(h.Spec.Inspect)),
		prefixed("cleaning ", string(h.Spec.Cleaning)), when(h.Spec.AllowReboot, "reboot allowed")))
	t.field("Disk hints", hintsText(h.Spec.RootDisk))
	t.field("Operation", s.Operation)
}

func systemText(s api.System) string {
	return join(", ", join(" ", s.Manufacturer, s.Model), prefixed("serial ", s.Serial))
}

// hostAdvice says what to do about a host that will not go on by itself.
func hostAdvice(h api.Host) string {
	run := func(verb, flags string) string {
		return "'" + join(" ", "hostctl host", verb, h.Name, when(h.Tenant != api.Default, prefixed("--tenant ", h.Tenant)),
			when(h.Namespace != api.Default, prefixed("-n ", h.Namespace)), flags) + "'"
	}
	e := h.Status.Error
	switch {
	case h.Spec.Maintenance != "" && h.Status.Deletion == nil:
		return "end the maintenance with " + run("set", `--maintenance ""`)
	case e != nil && e.Code == api.CodeCredentialsRejected:
		return "give the right password with " + run("set", "--password-file FILE")
	case e != nil && e.Code == api.CodeCertificateChanged:
		return "if the certificate was replaced on purpose, accept it with " + run("set", "--bmc-fingerprint sha256:HEX")
	case e != nil && e.Code == api.CodeCertificateInvalid:
		return "give the BMC's CA with " + run("set", "--bmc-ca FILE")
	case e != nil && !e.RetryAt.IsZero():
		return "hostd tries again in " + span(time.Until(e.RetryAt))
	case h.Status.State == api.StateQuarantined:
		return "its disks may still hold data; wipe them with " + run("clean", "")
	case e == nil || h.Status.Deletion != nil:
		return ""
	}
	switch e.Code {
	case api.CodeFoundPoweredOn:
		return "keep what it runs with " + run("set", "--adopt") + ", or let hostd reboot it with " + run("set", "--allow-reboot")
	case api.CodeChecksumMismatch, api.CodeImageInvalid, api.CodeImageTooLarge:
		return "check the image and its checksum, then " + run("provision", "--image ...")
	case api.CodeNoRootDisk:
		return "see the disks with " + run("inventory", "") + ", then " + run("provision", "--image ... --root-disk K=V")
	case api.CodeRamdiskMissing:
		return "make the ramdisk with 'hostctl ramdisk build', then " + run("retry", "")
	case api.CodeAgentLost, api.CodeDiskFailed, api.CodeTimeout, api.CodeWrongMachine:
		return "read " + run("events", "") + " and " + run("logs", "") + ", mend the cause, then " + run("retry", "")
	case api.CodeCancelled, api.CodeLapsed:
		return "ask for the work again, if it is still wanted"
	default:
		return "mend the cause, then " + run("retry", "")
	}
}
