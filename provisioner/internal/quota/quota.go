package quota

import (
	"cmp"
	"iter"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Limits say how much a tenant's tokens can make hostd keep. A zero field has its default.
type Limits struct {
	// PendingClaims bounds the claims that wait for a host. The default is 5,000.
	PendingClaims int
	// Objects bounds the namespaces, the images, the pools and the rollouts, each by themselves. The default is 1,000.
	Objects int
	// MetadataBytes bounds the objects with their labels, annotations and specs. The default is 64 MiB.
	MetadataBytes int64
	// FirstBootBytes bounds the first-boot data as it is stored. The default is 1 GiB.
	FirstBootBytes int64
}

// Check refuses a change that takes a tenant past a limit, or further past it.
func (l Limits) Check(tenant string, before, after record.Usage) error {
	objects := int64(cmp.Or(l.Objects, 1000))
	for m, limit := range [len(after)]struct {
		most          int64
		what, setting string
	}{
		record.PendingClaims:  {int64(cmp.Or(l.PendingClaims, 5000)), "pending claims", "pending"},
		record.NamespaceCount: {objects, "namespaces", "objects"},
		record.ImageCount:     {objects, "images", "objects"},
		record.PoolCount:      {objects, "pools", "objects"},
		record.RolloutCount:   {objects, "rollouts", "objects"},
		record.MetadataBytes:  {cmp.Or(l.MetadataBytes, 64<<20), "bytes of objects, labels and annotations", "metadata"},
		record.FirstBootBytes: {cmp.Or(l.FirstBootBytes, 1<<30), "bytes of first-boot data", "first-boot"},
	} {
		if after[m] > limit.most && after[m] > before[m] {
			return api.Errorf(api.CodeLimitExceeded, "tenant %q would have %d %s, and the limit is %d; delete some, "+
				"or ask an administrator to raise hostd's --tenant-max-%s", tenant, after[m], limit.what, limit.most, limit.setting)
		}
	}
	return nil
}

// maxBatchBytes bounds the claims of one batch together, without their first-boot data, which is stored once.
const maxBatchBytes = 16 << 20

// CheckBatch refuses a batch of count claims like the first if one transaction should not write so much.
func CheckBatch(first *record.Claim, count int) error {
	each := record.ObjectBytes + record.TextBytes(first)
	if count*each <= maxBatchBytes {
		return nil
	}
	return api.Errorf(api.CodeTooLarge, "each claim takes %d bytes with its labels, annotations and spec, and the limit for a batch is %d MiB; "+
		"ask for at most %d at once", each, maxBatchBytes>>20, maxBatchBytes/each)
}

// Surplus picks n records of history to drop early, from those given oldest first. Each is the oldest of the
// tenant that then has the most, so that a busy tenant does not push out the history of a quiet one.
func Surplus[R record.Record](oldestFirst iter.Seq[R], n int) (picked []R) {
	if n <= 0 {
		return nil
	}
	var queues [][]R
	place := map[string]int{}
	for r := range oldestFirst {
		tenant := record.TenantOf(r)
		if _, ok := place[tenant]; !ok {
			place[tenant], queues = len(queues), append(queues, nil)
		}
		queues[place[tenant]] = append(queues[place[tenant]], r)
	}
	for range n {
		longest := 0
		for i := range queues {
			if len(queues[i]) > len(queues[longest]) {
				longest = i
			}
		}
		picked, queues[longest] = append(picked, queues[longest][0]), queues[longest][1:]
	}
	return picked
}
