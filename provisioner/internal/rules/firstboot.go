package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hostname"
	"github.com/hostd-project/hostd/provisioner/internal/quota"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// putFirstBoot stores a deployment's first-boot data, and counts it against a tenant.
func (tx *Tx) putFirstBoot(id, tenant string, boot api.FirstBoot) {
	sealed := record.Seal(tx.Key, id, boot)
	tx.putData(record.FirstBootKey(id), sealed)
	tx.put(&record.FirstBoot{Deployment: id, Data: id, Tenant: tenant, Bytes: len(sealed)})
}

// dropFirstBoot removes a deployment's first-boot data, unless another deployment shares it.
func (tx *Tx) dropFirstBoot(id string) {
	b := tx.FirstBoot(id)
	tx.remove(b)
	switch others := record.Take(record.FirstBoots.Indexed(tx.State, record.ByFirstBootData(b.Data)), 1); {
	case len(others) == 0:
		tx.putData(record.FirstBootKey(b.Data), nil)
	case b.Bytes > 0:
		heir := record.Edit(others[0])
		heir.Bytes = b.Bytes
		tx.put(heir)
	}
}

// claimDeployment is newDeployment for one of count claims that are made together. first is
// nil for the first of them. The others share its first-boot data, all but the host name.
func (tx *Tx) claimDeployment(call Call, target deployTarget, order api.Provision, first *record.Claim, count int) (*record.Deployment, error) {
	if first == nil {
		return tx.newDeployment(call, target, order, nil)
	}
	d, shared := record.Edit(first.Deployment), first.Deployment.ID()
	from, err := d.Origin.Open(tx.Key, shared)
	if err := cmp.Or(err, quota.CheckBatch(first, count), validate.FirstBoot(api.FirstBoot{Hostname: order.Hostname})); err != nil {
		return nil, err
	}
	d.InstanceID = tx.NewOperationID()
	d.Origin = record.Seal(tx.Key, d.ID(), from)
	b := &record.FirstBoot{Deployment: d.ID(), Data: shared, Tenant: target.Tenant}
	if !d.Live() && !d.FinishedDrive {
		b.Hostname = cmp.Or(order.Hostname, hostname.Default(target.Ref))
	}
	if d.Hostname != "" {
		d.Hostname = b.Hostname
	}
	tx.put(b)
	return d, nil
}
