package api

import "time"

// ConsoleLog is what a host's serial console last showed, and how its recording is doing.
type ConsoleLog struct {
	State   RecordingState `json:"state" enum:"connecting,recording,paused"`
	Error   *Error         `json:"error,omitempty" doc:"Why the last session failed or ended. Left out while one is open."`
	RetryAt time.Time      `json:"retryAt,omitzero" doc:"When hostd tries again."`
	Lines   []LogLine      `json:"lines" doc:"Plain text, oldest first, numbered from 1 in each reply. The last line may be unfinished."`
}

// RecordingState says whether a console is being recorded at the moment.
type RecordingState string

// The states of a recording.
const (
	RecordingConnecting RecordingState = "connecting"
	RecordingActive     RecordingState = "recording"
	// RecordingPaused lasts for a registration, a maintenance or a repair of the BMC.
	RecordingPaused RecordingState = "paused"
)
