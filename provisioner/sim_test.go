package provisioner

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
)

// simEnough is how many seeds it takes to reach every goal.
const simEnough = 1000

var (
	simSeeds    = flag.Uint64("sim.seeds", simEnough, "how many seeds the simulation runs")
	simFirst    = flag.Uint64("sim.first", 1, "the simulation's first seed")
	simGoOn     = flag.Bool("sim.go-on", false, "print one line for each seed that fails, and go on")
	simHolds    = flag.Bool("sim.holds", false, "skip the seeds in which no host is held or is changed as a node")
	simConforms = flag.Bool("sim.conforms", false, "skip the seeds whose machines have no settings, firmware or volumes")
)

// simGoals are what the seeds must reach between them, or the checks prove little.
var simGoals = []string{
	"claim bound", "claim bound to a used machine", "batch bound", "hand-over", "move", "eviction", "BMC reset", "burn-in run",
	"agent write", "agent metadata", "agent full", "backend write", "backend metadata", "backend full",
	"erase allowed in the first pass", "state quarantined", "queued for a slot", "deadline hit", "minute after downtime",
	"wipe done", "wipe skipped", "power-off skipped", "eject done", "eject skipped",
	"commit failed", "crash", "restart", "fault transient", "fault lost reply", "fault permanent",
	"fault refused", "refused until the deadline", "pending settings applied",
	"fault rejected", "fault terminating", "fault hang", "fault deaf hang",
	"disk added", "disk removed", "disk swapped", "disk returned", "disk from another machine", "disk changed hot", "disk kept",
	"disk that hostd cannot know of", "claim bound with an unnoticed disk", "claim sent back to pending", "claim bound again",
	"motherboard swapped", "machine swapped", "agent refused: WrongMachine", "agent refused: NoRootDisk", "agent refused: DiskFailed",
	"delete while warm", "delete while warming", "claim bound while warm", "claim bound while warming",
	"warm agent died", "warming failed", "new disk found by warming",
	"twin sleds", "agent refused a twin sled", "console recorded",
	"write ahead of the checksum",
	"mirror written", "mirror kept by a rebuild", "stale half cleared", "no pair of disks for a mirror",
	"up by phone-home", "up by tcp:22", "OS timed out", "up after the timeout", "delete while the OS is awaited", "phone-home of an earlier OS refused",
	"write by an agent of the last release", "restore", "claim retried after a restore", "move to another tenant",
	"apply of a Host", "apply of a Claim", "adopted later", "eviction after a hand-over", "address edited",
	"verify-login", "change-password", "replace-hardware", "repair while stopped", "resumed by retry", "resumed by a new password",
	"erasure wiped", "erasure delegated", "erasure failed", "erasure kept", "erasure missing", "erasure unconfirmed",
	"rescue", "rescue of a claim", "unrescue", "delete during a rescue", "release during a rescue", "rescue refused with a stranger's disk",
	"boot-once on a wiped disk",
	"rollout rebuilds a host", "rollout rebuilds a claim", "rollout rebuilds a second target", "rollout done", "rollout paused by failures",
	"rollout stopped: by request", "rollout stopped: it has started no rebuild for a day", "rollout ended by a restore",
	"target skipped: its host was deleted", "target skipped: someone else has rebuilt it", "target skipped: its keep list was changed",
	"delete of a Host during a rollout's rebuild", "delete of a Claim during a rollout's rebuild", "delete of a Tenant during a rollout's rebuild",
	"days with the daemon up", "days with the daemon down", "90 days", "90 days with the daemon up", "a day off",
	"intent ended by its job", "intent ended by an abort", "intent ended by replace-hardware", "intent ended by a change of the keep list",
	"intent ended by weaker cleaning", "intent ended by a delete", "intent ended by a delete that keeps it running", "intent ended by a restore",
	"intent ended by a day without starting", "intent ended by a day stopped", "intent ended by a day paused", "intent ended by downtime",
}

func TestSimulation(t *testing.T) {
	var (
		mu      sync.Mutex
		reached = map[string]int{}
		taken   atomic.Uint64
	)
	startWithDeepStacks(t)
	t.Run("seeds", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("worker", func(worker *testing.T) {
				worker.Parallel()
				dir := worker.TempDir()
				for n := taken.Add(1); n <= *simSeeds && (*simGoOn || !t.Failed()); n = taken.Add(1) {
					if seed := *simFirst + n - 1; (*simConforms && !simHasHardware(seed)) || (*simHolds && !simHasHolds(seed)) {
						continue
					}
					s := simulate(worker, *simFirst+n-1, dir)
					if s.failure != "" && *simGoOn {
						worker.Errorf("seed %d: %s", s.seed, s.failure)
					} else if s.failure != "" {
						worker.Fatalf("%s\nseed %d: %s\nreplay: go test ./provisioner -run 'TestSimulation$' -sim.first %[2]d -sim.seeds 1",
							strings.Join(s.lines(), "\n"), s.seed, s.failure)
					}
					mu.Lock()
					for goal, met := range s.reached {
						if met {
							reached[goal]++
						}
					}
					mu.Unlock()
				}
			})
		}
	})
	if *simSeeds < simEnough || *simConforms || *simHolds || t.Failed() {
		return
	}
	t.Logf("%d seeds passed, from %d", *simSeeds, *simFirst)
	for _, goal := range simGoals {
		t.Logf("%6d seeds reached: %s", reached[goal], goal)
		if reached[goal] == 0 {
			t.Errorf("no seed reached: %s", goal)
		}
	}
}

// startWithDeepStacks saves the tenth of the time that goes into growing the stacks of short-lived
// goroutines. The runtime starts each with the average size, so this parks some that are deep.
func startWithDeepStacks(t *testing.T) {
	for range 200 {
		go func() {
			var frame [24 << 10]byte
			<-t.Context().Done()
			runtime.KeepAlive(&frame)
		}()
	}
}

func TestSimulationReplays(t *testing.T) {
	dir := t.TempDir()
	for n := range max(1, *simSeeds/40) {
		seed := *simFirst + n
		first, second := simulate(t, seed, dir).lines(), simulate(t, seed, dir).lines()
		for i, line := range first {
			if i >= len(second) || second[i] != line {
				t.Fatalf("seed %d went two ways after\n%s\nonce:\n%s\nand once:\n%s", seed,
					strings.Join(first[max(0, i-10):i], "\n"), line, strings.Join(second[i:min(i+3, len(second))], "\n"))
			}
		}
		if len(first) != len(second) {
			t.Fatalf("seed %d gave %d lines and then %d", seed, len(first), len(second))
		}
	}
}

// simulation is one seed's world: a daemon, its store, some machines, and a
// ledger of what the daemon has promised.
type simulation struct {
	// mu guards it all. The operator holds it, except while it calls the daemon or sleeps.
	mu    sync.Mutex
	seed  uint64
	began time.Time
	dir   string
	// dice is the operator's alone. Whatever runs beside it uses chance.
	dice *rand.Rand
	// mirrors has what each request to write said of a mirror, by its host name.
	mirrors map[string]api.Mirroring

	daemon *simDaemon
	// up is closed while a daemon runs.
	up       chan struct{}
	db       *simStore
	machines []*simMachine
	simLedger

	// shelf has the disks that are in no machine.
	shelf  []*simDisk
	backup *simBackup
	// rollouts are all that were ever acknowledged.
	rollouts []*simRollout

	// habits are what the operator picks from, and agenda is what comes first. While
	// following that, the operator keeps to the machine in focus.
	habits, agenda []simOperation
	following      bool
	wantsKexec     bool
	// conforms is set in the seeds whose machines have settings, firmware and volumes to change.
	conforms bool
	// holds is set in the seeds in which hosts are held, and transaction while one is being changed as a node.
	holds       bool
	transaction *simTransaction
	focus       *simMachine
	// powerPoll is long in most seeds, so that months can pass.
	powerPoll time.Duration

	serial, parts, handles, downloads int
	// busyness counts the daemon's jobs and the agents' polls.
	busyness int
	// ending is set once only the last deletes are to come.
	ending bool

	signs map[simSign]bool

	trace   []simEvent
	reached map[string]bool
	failure string
}

func simulate(t *testing.T, seed uint64, dir string) (s *simulation) {
	s = &simulation{seed: seed, dir: dir, dice: rand.New(rand.NewPCG(seed, 0)), reached: map[string]bool{}, signs: map[simSign]bool{}, mirrors: map[string]api.Mirroring{}}
	defer func() {
		// This is how synctest reports goroutines that outlive the run.
		if p := recover(); p != nil {
			s.failure = cmp.Or(s.failure, fmt.Sprint("goroutines are left: ", p))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.began, s.up, s.db, s.objects = time.Now(), make(chan struct{}), newSimStore(), map[string]*simObject{}
		s.buildRack()
		s.focus, s.powerPoll = s.machines[0], anyOf(s.dice, 20*time.Minute, 6*time.Hour, 10*simDay, 10*simDay)
		s.startDaemon()
		s.furnish()
		n := 6 + s.dice.IntN(anyOf(s.dice, 10, 10, 20, 44))
		if s.conforms { // a conform takes several of them
			n += 15
		}
		for ; n > 0 && s.failure == ""; n-- {
			s.operate()
		}
		s.deleteEverything()
		s.checkNothingLeft()
	})
	return s
}

// chance is a number that follows from the seed and its arguments alone, so
// that it does not matter which goroutine asks first.
func (s *simulation) chance(who string, n int64) *rand.Rand {
	hash := uint64(n)
	for _, c := range []byte(who) {
		hash = (hash ^ uint64(c)) * 0x100000001b3
	}
	return rand.New(rand.NewPCG(s.seed*0x9e3779b97f4a7c15^hash, hash))
}

// chanceNow is chance for those whose calls have no order of their own.
func (s *simulation) chanceNow(who string) *rand.Rand { return s.chance(who, time.Now().UnixNano()) }

// upTo is a time to the nanosecond, so that hardly any two things happen at once.
func upTo(r *rand.Rand, most time.Duration) time.Duration {
	return 1 + time.Duration(r.Int64N(int64(most)))
}

func anyOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (s *simulation) oneIn(n int) bool { return s.dice.IntN(n) == 0 }

// unlocked lets the rest of the world run during f.
func (s *simulation) unlocked(f func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	f()
}

// pass moves the virtual clock, and then checks the ledger.
func (s *simulation) pass(d time.Duration) {
	s.unlocked(func() {
		time.Sleep(d)
		synctest.Wait()
	})
	s.checkLedger()
}

// simEvent is a line of the trace. Few are ever read, so it is formatted late.
type simEvent struct {
	at     time.Duration
	format string
	args   []any
}

func (s *simulation) logf(format string, args ...any) {
	if s.failure == "" {
		s.trace = append(s.trace, simEvent{time.Since(s.began), format, args})
	}
}

func (s *simulation) failf(format string, args ...any) {
	s.logf("FAILED: "+format, args...)
	s.failure = cmp.Or(s.failure, fmt.Sprintf(format, args...))
}

// lines is the trace. What happened in one instant has no order, and is sorted.
func (s *simulation) lines() (lines []string) {
	for _, e := range s.trace {
		lines = append(lines, fmt.Sprintf("%03d:%02d:%012.9f ", e.at/time.Hour, e.at/time.Minute%60, (e.at%time.Minute).Seconds())+
			fmt.Sprintf(e.format, e.args...))
	}
	slices.Sort(lines)
	return lines
}
