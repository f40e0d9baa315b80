package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

func (a *app) hostCells(h api.Host) []string {
	s := h.Status
	detail := join(", ", stepText(s), progressText(s.Progress), prefixed("waiting for ", s.Waiting))
	switch {
	case s.Error != nil:
		detail = fmt.Sprintf("%s: %s", s.Error.Code, s.Error.Message)
	case h.Spec.Maintenance != "":
		detail = "maintenance: " + h.Spec.Maintenance
	case detail == "" && s.Hardware.Critical() != "":
		detail = "unhealthy: " + s.Hardware.Critical()
	case s.Warm != "":
		detail = join(", ", warmthText(s.Warm), detail)
	case detail == "" && s.Rescue != nil:
		detail = rescueText(s.Rescue)
	case detail == "" && s.Claim != nil:
		detail = "claim " + s.Claim.String()
	case detail == "" && s.Deployment != nil:
		detail = s.Deployment.Image
	case detail == "" && s.Adopted:
		detail = "adopted"
	}
	if h.Spec.Held && !strings.HasSuffix(detail, "it is held") {
		detail = join(", ", cmp.Or(prefixed("node ", nodeName(s.Node)), "held"), detail)
	}
	if detail = join(", ", detail, imageChange(s.Running, s.Deployment, s.Rollout)); !a.format.wide() {
		detail = shorten(detail, 60)
	}
	os, ip := osCells(s.OS)
	return []string{string(s.State), string(s.Power), string(s.Disks), h.Spec.BMC.Address, age(s.Since), os, ip, detail}
}

func nodeName(n *api.Node) string {
	if n == nil {
		return ""
	}
	return cmp.Or(n.Name, n.UUID)
}

// stepText names a conform with its step, since the host's state does not show one.
func stepText(s api.HostStatus) string {
	return join(": ", when(s.Task == api.VerbConform, string(s.Task)), s.Step)
}

func warmthText(w api.Warmth) string { return when(w == api.WarmSuspended, "warming ") + string(w) }

func wideHostCells(h api.Host) []string {
	hw, mac := cmp.Or(h.Status.Hardware, new(api.Hardware)), h.Spec.MAC
	if mac == "" && len(hw.MACs) > 0 {
		mac = hw.MACs[0]
	}
	addresses := cmp.Or(h.Status.Deployment, new(api.Deployment)).Addresses
	return []string{mac, hw.Serial, hw.Model, strings.Join(addresses, ",")}
}

func describeHost(t *table, h api.Host) {
	s := h.Status
	t.field("State", join(", ", string(s.State)+prefixed(" for ", age(s.Since)),
		warmthText(s.Warm), when(s.Adopted, "adopted"), when(h.Spec.Held, "held"), when(h.Spec.Protected, "protected")))
	if s.Node != nil {
		t.field("Ironic node", join(", ", s.Node.Name, s.Node.UUID))
	}
	t.field("Maintenance", h.Spec.Maintenance)
	if s.Claim != nil {
		t.field("Claim", s.Claim.String())
	}
	t.field("Warning", s.Warning)
	t.field("Step", join(", ", stepText(s), progressText(s.Progress)))
	t.field("Waiting for", s.Waiting)
	t.field("Agent boot", string(s.Boot))
	describeFailure(t, s.Error)
	describeDeletion(t, s.Deletion)
	describeRescue(t, s.Rescue)
	t.field("Next boot", string(s.NextBoot))
	t.field("Power", string(s.Power)+when(!s.PowerSeenAt.IsZero(), ", seen "+age(s.PowerSeenAt)+" ago"))
	t.field("Disks", diskStates(s)...)
	t.field("Kept disks", mapped(h.Spec.KeepDisks, hintsText)...)
	describeWipe(t, s.Wipe)
	describeImageChange(t, s.Running, s.Rollout)
	describeDeployment(t, s.Deployment)
	describeOS(t, s.OS)
	t.field("BMC", join(", ", h.Spec.BMC.Address, prefixed("credential ", h.Spec.BMC.Credential)))
	t.field("Reached as", s.Address)
	t.field("Certificate", cmp.Or(h.Spec.BMC.Fingerprint, when(h.Spec.BMC.CACert != "", "checked against a CA"), s.Fingerprint))
	t.field("SSH host key", h.Spec.BMC.SSHHostKey)
	t.field("MAC", h.Spec.MAC)
	t.field("Expected serial", h.Spec.Serial)
	t.field("Network", networkLines(h.Spec.Network, h.Spec.MAC)...)
	t.field("Agent network", networkLines(h.Spec.AgentNetwork, h.Spec.MAC)...)
	describeHardware(t, s.Hardware)
	t.field("Settings", join(", ", prefixed("boot mode ", string(h.Spec.BootMode)), prefixed("inspect ", string(h.Spec.Inspect)),
		prefixed("cleaning ", string(h.Spec.Cleaning)), when(h.Spec.AllowReboot, "reboot allowed"), when(h.Spec.RecordConsole, "console recorded"),
		when(h.Spec.Mirror, "mirrored")))
	t.field("Profile", join(", ", h.Spec.Profile, conformanceText(s.Conformance)))
	t.field("Ramdisk", join(", ", h.Spec.Ramdisk, h.Spec.Arch))
	t.field("Disk hints", hintsText(h.Spec.RootDisk))
	if hints := h.Spec.MirrorDisk; hints != nil {
		t.field("Mirror hints", hintsText(*hints))
	}
	t.field("Operation", s.Operation)
}

func describeFailure(t *table, e *api.Failure) {
	if e != nil {
		t.field("Error", errorText(&e.Error), join(", ", prefixed("in step ", e.Step), prefixed("at ", clock(e.At)),
			when(e.Attempts > 1, fmt.Sprintf("after %d attempts", e.Attempts))), prefixed("undoing it failed too: ", errorText(e.Undo)))
	}
}

func describeDeletion(t *table, d *api.Deletion) {
	if d != nil {
		t.field("Delete by", fmt.Sprintf("%s, in %s", clock(d.Deadline), span(time.Until(d.Deadline))))
	}
}

// diskStates adds a line for each disk if they are not all in the host's state.
func diskStates(s api.HostStatus) []string {
	lines := []string{string(s.Disks)}
	if s.SeenDisks == nil || !slices.ContainsFunc(s.SeenDisks.Disks, func(d api.SeenDisk) bool { return d.State != s.Disks }) {
		return lines
	}
	for _, seen := range s.SeenDisks.Disks {
		lines = append(lines, diskName(seen.Disk)+": "+string(seen.State))
	}
	return lines
}

func diskName(d api.Disk) string { return d.Name + when(d.Serial != "", " (serial "+d.Serial+")") }

func describeWipe(t *table, report *api.WipeReport) {
	if report == nil {
		return
	}
	lines := []string{fmt.Sprintf("%s, at %s", report.Mode, clock(report.At))}
	for _, entry := range report.Disks {
		lines = append(lines, join(": ", diskName(entry.Disk), join(", ", string(entry.Result), string(entry.Method)), entry.Detail))
		if entry.Beneath != nil {
			for _, d := range entry.Beneath.Drives {
				lines = append(lines, "  on "+diskName(api.Disk{Name: d.Name, Serial: d.Serial, SizeBytes: d.SizeBytes}))
			}
		}
	}
	t.field("Last wipe", lines...)
}

func describeDeployment(t *table, d *api.Deployment) {
	if d == nil {
		return
	}
	t.field("Image", join(", ", d.Image, string(d.ImageKind)))
	t.field("Hostname", d.Hostname)
	t.field("Config drive", string(d.ConfigDrive))
	describeStartup(t, d.Startup)
	t.field("Kexec given up", d.Fallback)
	t.field("Addresses", d.Addresses...)
	t.field("Warnings", d.Warnings...)
	t.field("Root disk", chosenDiskText(d.RootDisk))
	t.field("Mirror", cmp.Or(chosenDiskText(d.MirrorDisk), when(d.Mirror, "not picked yet")))
}

func chosenDiskText(disk *api.Disk) string {
	if disk == nil {
		return ""
	}
	return join(", ", disk.Name, byteSize(disk.SizeBytes), disk.Model, prefixed("serial ", disk.Serial))
}

func describeHardware(t *table, hw *api.Hardware) {
	if hw == nil {
		return
	}
	t.field("Hardware", systemText(hw.System), join(", ", when(hw.CPUs > 0, fmt.Sprintf("%d CPUs", hw.CPUs)),
		when(hw.MemoryBytes > 0, byteSize(hw.MemoryBytes)+" of memory"), gpusText(hw.GPUs), prefixed("disks of ", strings.Join(mapped(hw.DiskBytes, byteSize), " + "))))
	t.field("Health", cmp.Or(prefixed("needs attention: ", hw.Critical()), hw.Health))
}

func gpusText(n int) string { return when(n > 0, fmt.Sprintf("%d GPU", n)+when(n > 1, "s")) }

func systemText(s api.System) string {
	return join(", ", join(" ", s.Manufacturer, s.Model), prefixed("serial ", s.Serial))
}
