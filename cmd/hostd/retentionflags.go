package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/provisioner"
)

func retentionFlags(flags *pflag.FlagSet, r *provisioner.Retention) {
	usual := provisioner.DefaultRetention()
	flags.DurationVar(&r.Tombstones, "keep-tombstones", usual.Tombstones, "how long a tombstone is kept")
	flags.DurationVar(&r.SkippedTombstones, "keep-skipped-tombstones", usual.SkippedTombstones, "the same, if it records skipped cleanup")
	flags.DurationVar(&r.Audit, "keep-audit", usual.Audit, "how long an entry of the audit trail is kept")
	flags.DurationVar(&r.Operations, "keep-operations", usual.Operations, "how long an ended operation and its idempotency key are kept")
}

func checkRetention(r provisioner.Retention) error {
	switch {
	case min(r.Tombstones, r.Audit, r.Operations) < time.Hour:
		return errors.New("--keep-tombstones, --keep-audit and --keep-operations must each be at least 1h")
	case r.SkippedTombstones < r.Tombstones:
		return errors.New("--keep-skipped-tombstones must be at least as long as --keep-tombstones")
	}
	return nil
}
