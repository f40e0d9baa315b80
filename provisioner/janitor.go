package provisioner

import "time"

const (
	sweepEvery = 10 * time.Minute
	sweepBatch = 1000
)

// sweep removes operations that have been over for long enough.
func (p *Provisioner) sweep() (time.Time, error) {
	again := now().Add(sweepEvery)
	err := p.update(p.ctx, func(tx *txn) error {
		for _, op := range take(scanIndex[*operationRecord](tx.state, "ended/"), sweepBatch) {
			if tx.now.Sub(op.EndedAt) < operationLifetime {
				return nil
			}
			tx.remove(op)
			again = tx.now
		}
		return nil
	})
	return again, err
}
