package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// largeHeap is about what 3,000 hosts keep in memory.
const largeHeap = 40 << 20

// paceCollector keeps a large heap from doubling between collections, unless GOGC is set.
// A fleet's records live long, so that room would be mostly wasted.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		setPace(100)
	}
}

// setPace runs again after each collection.
func setPace(was int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100
	if live[0].Value.Uint64() > largeHeap {
		percent = 28
	}
	if percent != was {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), setPace, percent)
}
