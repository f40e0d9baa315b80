package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hostd-project/hostd/"

// layers lists the folders from the top down. A package imports only from its own line and below.
// Under server/ and provisioner/, every package has to be listed by itself.
var layers = [][]string{
	{"cmd"},
	{"internal/cli", "internal/sim", "internal/e2e", "internal/testkit/daemontest", "internal/bench"},
	{"server"},
	{"server/internal/rest", "server/internal/ironic", "server/internal/machine", "server/internal/cluster", "server/internal/web"},
	{"server/internal/access", "server/internal/monitor"},
	{"server/internal/netboot", "server/internal/dhcp"},
	{"server/internal/problem", "server/internal/deadline"},
	{"provisioner"},
	{"provisioner/internal/runner"},
	{"provisioner/internal/console"},
	{"provisioner/internal/bmc", "provisioner/internal/boot", "provisioner/internal/osimage", "provisioner/internal/queue"},
	{"provisioner/internal/database", "provisioner/internal/metrics"},
	{"provisioner/internal/rules/nodes"},
	{"provisioner/internal/rules/kinds"},
	{"provisioner/internal/view", "provisioner/internal/explain"},
	{"provisioner/internal/rules/catalog", "provisioner/internal/rules/preview"},
	{"provisioner/internal/rules"},
	{"provisioner/internal/rollout", "provisioner/internal/conform"},
	{"provisioner/internal/merge", "provisioner/internal/quota", "provisioner/internal/hardware", "provisioner/internal/origin", "provisioner/internal/hostname"},
	{"provisioner/internal/validate", "provisioner/internal/placement", "provisioner/internal/stall", "provisioner/internal/disks", "provisioner/internal/erasure"},
	{"provisioner/internal/readiness", "provisioner/internal/drift"},
	{"provisioner/internal/record"},
	{"internal/store", "internal/agent", "internal/agentapi", "internal/nodeapi"},
	{"drivers"},
	{"images"},
	{"statemachine"},
	{"internal/identity", "internal/proof", "internal/grub"},
	{"api", "internal/base", "internal/testkit"},
}

var (
	listedOneByOne = regexp.MustCompile("^" + module + "(server|provisioner)/")
	// These packages do no I/O. So they import none of the packages that can, and use no clock or goroutine.
	withoutIO = regexp.MustCompile("^" + module + "(statemachine|internal/identity|provisioner/internal/(rules(/.*)?|conform|drift|rollout|merge|origin|hostname|hardware|quota|record|readiness|validate|placement|stall|disks|erasure|view|explain))$")
	doesIO    = regexp.MustCompile("^(os(/.*)?|io(/.*)?|net|net/http|syscall|log(/.*)?|context|" + module + "(images|internal/store).*)$")
	impure    = regexp.MustCompile(`\btime\.(Now|Since|Until|After|AfterFunc|Sleep|NewTimer|NewTicker|Tick)\(|\tgo [\w.]+\(`)
)

func layer(t *testing.T, pkg string) int {
	i := slices.IndexFunc(layers, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool {
			return pkg == module+folder || (strings.HasPrefix(pkg, module+folder+"/") && !listedOneByOne.MatchString(pkg))
		})
	})
	if i < 0 {
		t.Errorf("%s is in no layer", pkg)
	}
	return i
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	out := must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output())(t)
	pure := []string{"fmt", "maps", "slices", "time", "cmp", module + "api", module + "internal/identity"}
	for line := range strings.Lines(string(out)) {
		pkg, imports := strings.Fields(line)[0], strings.Fields(line)[1:]
		for _, imported := range imports {
			switch {
			case strings.HasPrefix(imported, module) && layer(t, imported) < layer(t, pkg):
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			case pkg == module+"statemachine" && !slices.Contains(pure, imported):
				t.Errorf("the state machine imports %s, and has to stay pure", imported)
			case withoutIO.MatchString(pkg) && doesIO.MatchString(imported):
				t.Errorf("%s imports %s, and must do no I/O", pkg, imported)
			case imported == "os/exec" && strings.HasPrefix(pkg, module+"internal/agent"):
				t.Errorf("%s can run other programs, and the agent runs none", pkg)
			}
		}
	}
}

func TestPackagesStaySmallAndPure(t *testing.T) {
	t.Parallel()
	out := must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .GoFiles " "}}`, module+"server/...", module+"provisioner/...", module+"statemachine").Output())(t)
	for line := range strings.Lines(string(out)) {
		pkg, source := strings.Fields(line)[0], ""
		for _, file := range strings.Fields(line)[1:] {
			source += string(must(os.ReadFile(filepath.Join("../..", strings.TrimPrefix(pkg, module), file)))(t))
		}
		if lines := strings.Count(source, "\n"); lines > 4000 {
			t.Errorf("%s has %d lines; split it by subject", pkg, lines)
		}
		if found := impure.FindString(source); found != "" && withoutIO.MatchString(pkg) {
			t.Errorf("%s has %q, and must be given the time and start no goroutine", pkg, found)
		}
	}
}
