package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheCollectorsPaceFollowsTheHeap(t *testing.T) {
	await := func(want uint64) {
		t.Helper()
		pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); ; runtime.GC() {
			if metrics.Read(pace); pace[0].Value.Uint64() == want {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("the pace is %d%%, want %d%%", pace[0].Value.Uint64(), want)
			}
		}
	}
	t.Setenv("GOGC", "")
	paceCollector()
	fleet := make([]byte, largeHeap)
	await(28)
	runtime.KeepAlive(fleet)
	await(100)
}
