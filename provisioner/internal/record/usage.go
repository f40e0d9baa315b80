package record

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/jsonsize"
)

// Measure is something that a tenant may have only so much of.
type Measure int

// The measures.
const (
	PendingClaims Measure = iota
	NamespaceCount
	ImageCount
	PoolCount
	RolloutCount
	// MetadataBytes is about the records, which are all held in memory.
	MetadataBytes
	// FirstBootBytes is about sealed first-boot data, which is only in the store.
	FirstBootBytes
	measures
)

// Usage is an amount of each measure.
type Usage [measures]int64

// Usage returns what a tenant has. It is derived from the records as they are put, and is not stored.
func (s *State) Usage(tenant string) Usage {
	u, _ := s.usage.Get(tenant)
	return u
}

// account keeps Usage up to date when one record replaces another. Either can be nil.
func (s *State) account(old, r Record) {
	before, was := usageOf(old)
	after, is := usageOf(r)
	if before != after || was != is {
		s.addUsage(before, was, -1)
		s.addUsage(after, is, 1)
	}
}

func (s *State) addUsage(tenant string, change Usage, sign int64) {
	if tenant == "" {
		return
	}
	total := s.Usage(tenant)
	for m, amount := range change {
		total[m] += sign * amount
	}
	if total == (Usage{}) {
		s.usage.Delete(tenant)
	} else {
		s.usage.Set(tenant, total)
	}
}

// ObjectBytes is what an object counts as besides its TextBytes.
const ObjectBytes = 1 << 10

// usageOf says what a record counts against which tenant. Operations are left to their retention.
func usageOf(r Record) (tenant string, u Usage) {
	switch r := r.(type) {
	case *FirstBoot:
		return r.Tenant, Usage{FirstBootBytes: int64(r.Bytes)}
	case *Target:
		return r.Tenant, Usage{MetadataBytes: ObjectBytes}
	case *Host:
		// A tenant's token makes no host, and the rest of a host that it can edit is small.
		return r.Tenant, Usage{MetadataBytes: int64(metaBytes(&r.Meta))}
	case *Tombstone:
		return r.Tenant, Usage{MetadataBytes: int64(metaBytes(&r.Meta))}
	case *Claim:
		if r.Host == "" {
			u[PendingClaims] = 1
		}
	case *Scope:
		u[NamespaceCount] = 1 // a tenant's own record is in no tenant
	case *Image:
		u[ImageCount] = 1
	case *Pool:
		u[PoolCount] = 1
	case *Rollout:
		u[RolloutCount] = 1
	default:
		return "", u
	}
	o := r.(Object)
	u[MetadataBytes] = int64(ObjectBytes + TextBytes(o))
	return o.Metadata().Tenant, u
}

// TextBytes estimates, without encoding it, the size of the parts of an object that a client can make large.
func TextBytes(o Object) int {
	size := metaBytes(o.Metadata())
	switch o := o.(type) {
	case *Claim:
		size += jsonsize.Text(o.Spec.Selector, o.Spec.Host, o.Spec.Image, o.Spec.Checksum) + hintBytes(o.Spec.RootDisk) + hintBytes(o.Spec.MirrorDisk) + o.Deployment.textBytes()
	case *Host:
		size += jsonsize.Text(o.Spec.BMC.Address, o.Spec.BMC.CACert, o.Spec.Maintenance, o.Spec.Serial) + hintBytes(o.Spec.RootDisk) +
			networkBytes(o.Spec.Network) + networkBytes(o.Spec.AgentNetwork) + o.Pending.textBytes() + o.Running.textBytes()
		size += o.Rescue.textBytes() + o.NextRescue.textBytes() + hintBytes(o.MirrorHints())
		if o.Conform != nil {
			size += TextBytes(&o.Conform.Profile)
		}
		for _, hints := range o.Spec.KeepDisks {
			size += entryBytes + hintBytes(hints)
		}
	case *Image:
		size += jsonsize.Text(o.Spec.URL, o.Spec.Checksum, o.Spec.Username, o.Spec.Initrd, o.Spec.InitrdChecksum, o.Spec.KernelArgs) + len(o.Origin) + entryBytes*len(o.Spec.Tenants)
	case *Profile:
		size += len(o.Whole) + entryBytes*len(o.Spec.BIOS)
	case *Rollout:
		size += jsonsize.Text(o.Spec.Selector, o.Spec.Image, o.Spec.Checksum) + len(o.Origin)
	case *Pool:
		size += jsonsize.Text(o.Spec.Selector) + entryBytes*len(o.Spec.Tenants)
	}
	return size
}

// entryBytes is what an entry of a map or a list costs in memory, however short its text is.
const entryBytes = 64

func metaBytes(m *api.Meta) (size int) {
	for _, entries := range []map[string]string{m.Labels, m.Annotations} {
		for key, value := range entries {
			size += entryBytes + len(key) + jsonsize.Text(value)
		}
	}
	return size
}

func hintBytes(h api.DiskHints) int {
	return jsonsize.Text(h.DevicePath, h.HCTL, h.Serial, h.WWN, h.ModelContains, h.VendorContains)
}

func (d *Deployment) textBytes() int {
	if d == nil {
		return 0
	}
	return jsonsize.Text(d.Image, d.Checksum) + len(d.Origin) + hintBytes(d.Hints)
}

func networkBytes(n *api.Network) int {
	if n == nil {
		return 0
	}
	entries := len(n.Interfaces)
	for _, nic := range n.Interfaces {
		entries += len(nic.Addresses) + len(nic.Routes) + len(nic.VLANs)
		for _, vlan := range nic.VLANs {
			entries += len(vlan.Addresses) + len(vlan.Routes)
		}
	}
	return entries * entryBytes
}

// TenantOf returns the tenant that an object or an operation belongs to, or "".
func TenantOf(r Record) string {
	switch r := r.(type) {
	case Object:
		return r.Metadata().Tenant
	case *Operation:
		return r.Target.Tenant
	}
	return ""
}
