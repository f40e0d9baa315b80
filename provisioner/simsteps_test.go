package provisioner

import (
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func init() {
	simGoals = append(simGoals, "steps flashed a file with no version", "steps replaced a volume", "steps spared a volume")
}

// simSteps is what sets a conform by steps apart from one to the host's profile.
type simSteps struct {
	deletes bool
	// volumes and flashes are as they were at the request. flashes has the components whose version was not the file's.
	volumes []*simDisk
	flashes []string
}

// askSteps conforms a host as a clean or a service through Ironic's API does. It returns nil if that is refused.
func (s *simulation) askSteps(host *simObject) *simConform {
	n, _ := s.readNode(host)
	if n == nil {
		return nil
	}
	m, before := host.machine, s.storedHost(host.machine)
	c := &simConform{host: host, spec: s.someProfile(), inService: n.Life.State == api.StateProvisioned, steps: &simSteps{deletes: s.oneIn(2)}}
	if c.inService && !s.oneIn(8) {
		c.spec.RAID = nil
	}
	c.AllowDataLoss, c.AllowReboot = c.spec.RAID != nil, true
	steps := nodeapi.Steps{Spec: c.spec, DeleteVolumes: c.steps.deletes}
	steps.Spec.Firmware = nil
	for _, file := range c.spec.Firmware {
		steps.Spec.Firmware = append(steps.Spec.Firmware, api.FirmwareFile{Component: file.Component, URL: file.URL})
		if m.values[file.Component] != file.Version {
			c.steps.flashes = append(c.steps.flashes, file.Component)
		}
	}
	if m.raid != nil {
		c.steps.volumes = slices.Clone(m.raid.volumes)
	}
	// With no version to go by, an earlier update that shows now can pass for one that the BMC drops.
	c.meddled = slices.ContainsFunc(m.unfinished(), func(c *simChange) bool { return c.Area == api.AreaFirmware })
	change := nodeapi.Change{Of: n, Spec: *n.Spec, Record: n.Record, Requests: []nodeapi.Request{{Verb: api.VerbConform, Steps: steps}}}
	if change.Record == nil {
		change.Record = &nodeapi.Record{}
	}
	after, stored := s.storeNode(host.Scope, fmt.Sprint(m.name, ": steps ", record.JSONText(steps)), change)
	if after == nil {
		return nil
	}
	host.node, m.disturbedAt, c.operation = stored, time.Now(), after.Operation
	s.noteHold(host, before)
	s.noteOperation(host, api.VerbConform)
	return c
}

// checkSteps fails unless steps that have succeeded left just the earlier volumes that they should. It returns what else is to be as declared.
func (s *simulation) checkSteps(m *simMachine, c *simConform) api.ProfileSpec {
	spec := c.spec
	if len(c.steps.flashes) > 0 {
		s.reached["steps flashed a file with no version"] = true
	}
	if spec.RAID == nil || len(c.steps.volumes) == 0 {
		return spec
	}
	for _, d := range c.steps.volumes {
		if left := slices.Contains(m.raid.volumes, d); left == c.steps.deletes {
			s.failf("the steps of %s have succeeded with delete=%t, and whether %s is left is %t", m.name, c.steps.deletes, d.serial, left)
		}
	}
	if c.steps.deletes {
		s.reached["steps replaced a volume"] = true
		return spec
	}
	for _, v := range spec.RAID.Volumes {
		if !slices.ContainsFunc(m.raid.volumes, func(d *simDisk) bool { return d.volume.Level == v.Level && len(d.volume.Drives) == v.DriveCount }) {
			s.failf("the steps of %s have succeeded, and it has no RAID %s of %d", m.name, v.Level, v.DriveCount)
		}
	}
	spec.RAID, s.reached["steps spared a volume"] = nil, true
	return spec
}
