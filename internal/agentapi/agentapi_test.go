package agentapi

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestOldAgentIsNotGivenAFinishedDrive(t *testing.T) {
	// An older one would ignore the field, and write a drive of its own.
	if got := (Job{Kind: JobWrite, FirstBoot: api.FirstBoot{Drive: []byte{1}}}).MinVersion(); got != 3 {
		t.Errorf("the job needs version %d, want 3", got)
	}
}
