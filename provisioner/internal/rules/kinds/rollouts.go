package kinds

import (
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// The retention of the rollouts that have ended. It is short because their targets are all held in memory.
const (
	rolloutAge   = 7 * 24 * time.Hour
	mostRollouts = 1000
)

func expireRollouts(tx *rules.Tx, _ Limits) int {
	return rules.Expire(tx, record.EndedRollouts, func(r *record.Rollout) time.Time { return r.Since }, rolloutAge, mostRollouts)
}

// deleteRollout removes a rollout at once. Its targets follow in the background, and start nothing without it.
func deleteRollout(tx *rules.Tx, call rules.Call, r *record.Rollout, opts api.DeleteOptions) (*record.Operation, error) {
	if err := call.Caller().May(r.Spec); err != nil {
		return nil, err
	}
	return rules.DeleteAtOnce(tx, call, r, opts)
}
