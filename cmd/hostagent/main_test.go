//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestRefusesOutsideTheRamdisk(t *testing.T) {
	if os.Getenv("HOSTAGENT_TEST_MAIN") != "" {
		main()
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), "HOSTAGENT_TEST_MAIN=1")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "not PID 1") {
		t.Errorf("%v: %s", err, out)
	}
}
