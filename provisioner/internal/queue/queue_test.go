package queue

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestKicksDuringARunMakeOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, runs, others atomic.Int32
		release := make(chan struct{})
		q := New(func(key string) time.Time {
			if key == "other" {
				others.Add(1)
				return time.Time{}
			}
			if running.Add(1) > 1 {
				t.Error("one key has two workers")
			}
			runs.Add(1)
			<-release
			running.Add(-1)
			return time.Time{}
		})
		defer q.Close()
		for range 5 {
			q.Kick("slow")
			synctest.Wait()
		}
		q.Kick("other")
		synctest.Wait()
		if others.Load() != 1 {
			t.Error("a key that hangs held up another")
		}
		close(release)
		synctest.Wait()
		if runs.Load() != 2 {
			t.Errorf("%d runs, want 2", runs.Load())
		}
	})
}

func TestAKickCutsAWaitShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		q := New(func(string) time.Time {
			runs.Add(1)
			return time.Now().Add(time.Hour)
		})
		after := func(d time.Duration, want int32) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if runs.Load() != want {
				t.Fatalf("%d runs, want %d", runs.Load(), want)
			}
		}
		q.Kick("k")
		after(30*time.Minute, 1)
		q.Kick("k")
		after(59*time.Minute, 2)
		after(time.Minute, 3)
		q.Close()
		q.Kick("k")
		after(2*time.Hour, 3)
	})
}
