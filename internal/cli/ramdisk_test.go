package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRamdiskBuildRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("junk", []byte("junk"), 0o644); err != nil {
		t.Fatal(err)
	}
	const parts = "--kernel junk --modules . --shim junk --grub junk --output out "
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"--kernel junk", "needs --modules, --shim, --grub, --output", exitUsage},
		{parts + "extra", `"extra"`, exitUsage},
		{parts, string(filepath.Separator) + `hostagent" as the agent`, exitFailed},
		{parts + "--agent junk", "not a Linux program", exitFailed},
		{parts + "--kernel-arg a;b", `"a;b"`, exitFailed},
	} {
		var out strings.Builder
		code := (&app{stdout: &out, stderr: &out}).run(t.Context(), strings.Fields("ramdisk build "+c.args))
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: exit code %d, want %d and %q:\n%s", c.args, code, c.code, c.want, &out)
		}
	}
	if _, err := os.Stat("out"); err == nil {
		t.Error("a refused build made its folder")
	}
}
