package api

import "time"

// Locate switches the light by which a person finds a machine in its rack.
type Locate struct {
	On bool `json:"on"`
}

// How long a burn-in runs.
const (
	MinBurnIn     = time.Second
	DefaultBurnIn = time.Hour
	MaxBurnIn     = 48 * time.Hour
)

// MaxBurnInListed is the most problems, and the most entries of the event log, that a report lists.
const MaxBurnInListed = 100

// CodeBurnInFailed means that a burn-in has found faulty hardware, or that the machine stopped during one.
const CodeBurnInFailed Code = "BurnInFailed"

// BurnIn asks for a machine's CPUs, memory and disks to be tested under load. No disk is written.
type BurnIn struct {
	Seconds int `json:"seconds,omitempty" doc:"How long it runs, from 1 second to 48 hours. The default is an hour."`
}

// BurnInResult is how a burn-in ended.
type BurnInResult string

// The results of a burn-in.
const (
	BurnInPassed BurnInResult = "passed"
	BurnInFailed BurnInResult = "failed"
	// BurnInUnfinished is still running, or was cut short.
	BurnInUnfinished BurnInResult = "unfinished"
)

// BurnInReport is what a host's latest burn-in covered and found.
type BurnInReport struct {
	Operation string       `json:"operation"`
	Result    BurnInResult `json:"result" enum:"passed,failed,unfinished"`
	StartedAt time.Time    `json:"startedAt"`
	EndedAt   time.Time    `json:"endedAt,omitzero"`
	Seconds   int          `json:"seconds" doc:"How long it was asked to run."`
	BurnInFindings

	Events        []SELEntry `json:"events,omitempty" doc:"The entries that are new in the BMC's event log; the newest 100."`
	EventLogError *Error     `json:"eventLogError,omitempty" doc:"Why the event log was not compared, as when the BMC has none."`
}

// BurnInFindings is the agent's part of a report.
type BurnInFindings struct {
	CPUs         int   `json:"cpus"`
	CPURounds    int64 `json:"cpuRounds" doc:"How many results were checked."`
	MemoryBytes  int64 `json:"memoryBytes" doc:"How much memory the machine has."`
	MemoryTested int64 `json:"memoryTested" doc:"How many bytes of it were checked at least once."`
	MemoryPasses int   `json:"memoryPasses" doc:"How many patterns all the memory under test has held."`

	Disks    []BurnInDisk    `json:"disks,omitempty"`
	Errors   int             `json:"errors"`
	Problems []BurnInProblem `json:"problems,omitempty" doc:"The first errors of each part; 100 at most."`
}

// BurnInDisk is how much of one disk was read.
type BurnInDisk struct {
	Name      string `json:"name"`
	Serial    string `json:"serial,omitempty"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
	ReadBytes int64  `json:"readBytes" doc:"More than its size if it was read several times."`
	Skipped   string `json:"skipped,omitempty" doc:"Why it was not read."`
}

// BurnInPart is where a problem is.
type BurnInPart string

// The parts. BurnInMachine is for what the kernel or the BMC reports, and for a machine that stops.
const (
	BurnInCPU     BurnInPart = "cpu"
	BurnInMemory  BurnInPart = "memory"
	BurnInStorage BurnInPart = "disk"
	BurnInMachine BurnInPart = "machine"
)

// BurnInProblem is one error.
type BurnInProblem struct {
	Part    BurnInPart `json:"part"`
	Message string     `json:"message"`
	Disk    string     `json:"disk,omitempty"`
	Offset  *int64     `json:"offset,omitempty" doc:"The first byte of the disk's sector that cannot be read."`
}
