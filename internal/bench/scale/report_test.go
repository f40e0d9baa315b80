//go:build linux

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/bench/daemon"
)

func TestTargetThroughIronicsAPI(t *testing.T) {
	rate := func(done int) *figures { return &figures{lifecycles: daemon.Cost{Done: done, Wall: time.Second}} }
	for done, want := range map[int]bool{39: false, 41: true} {
		var table strings.Builder
		if met := printComparison(&table, "hostd", rate(done), rate(2), 1, frontTargets); met != want || strings.Contains(table.String(), "MISSED") == want {
			t.Errorf("%d lifecycles against 2: met is %v in %s", done, met, &table)
		}
	}
}
