package e2e

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
)

const (
	repository   = "../.."
	debianFolder = "https://cloud.debian.org/images/cloud/bookworm/latest"
	debianImage  = "debian-12-generic-amd64.qcow2"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	anyAddress = regexp.MustCompile(`://[^/: ]+|\b\d+\.\d+\.\d+\.\d+`)
	docLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func commandsOf(t *testing.T, page string) (commands []string) {
	for _, block := range shellBlock.FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(repository, page)))(t)), -1) {
		commands = append(commands, strings.Split(strings.TrimSpace(strings.ReplaceAll(block[1], "\\\n", "")), "\n")...)
	}
	return commands
}

// The pages' hostctl commands run as typed, but against a simulated machine and
// image server. Of the others, which the package's test covers, only the make targets are checked.
func TestCommandsOfTheReadmeAndTheTutorial(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		s := startSite(t, sim.Config{})
		h, user := s.rack.Hosts[0], t.TempDir()
		mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if path.Base(r.URL.Path) == debianImage {
				_, _ = w.Write(s.image)
			} else {
				fmt.Fprintf(w, "%x  %s\n", sha512.Sum512(s.image), debianImage)
			}
		}))
		t.Cleanup(mirror.Close)
		check(t, os.Mkdir(filepath.Join(user, ".ssh"), 0o700))
		const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"
		check(t, os.WriteFile(filepath.Join(user, ".ssh", "id_ed25519.pub"), []byte(key), 0o600))
		local := strings.NewReplacer("192.0.2.11", must(url.Parse(h.BMC))(t).Host, debianFolder, mirror.URL)

		written := false
		for _, line := range commandsOf(t, page) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", local.Replace(line))
			switch program, rest, _ := strings.Cut(line, " "); program {
			case "hostctl":
				cmd.Env = []string{"PATH=" + binDir, "HOME=" + user, "HOSTCTL_SERVER=" + s.server()}
				cmd.Stdin = strings.NewReader(h.Login().Password.Reveal())
			case "make":
				cmd = exec.CommandContext(t.Context(), "grep", "-q", "^"+strings.Fields(rest)[0]+":", filepath.Join(repository, "Makefile"))
			case "sudo", "":
				continue
			default:
				t.Fatalf("%s: this test cannot run %q", page, line)
			}
			for _, address := range anyAddress.FindAllString(local.Replace(line), -1) {
				if !strings.HasSuffix(address, "127.0.0.1") {
					t.Fatalf("%s: %q would reach %s", page, line, address)
				}
			}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %s: %v\n%s", page, line, err, out)
			}
			written = written || s.holdsImage(h.Disks[0])
		}
		if !written || !s.wiped(h.Disks[0]) {
			t.Errorf("%s: the disk was written: %t; and wiped: %t", page, written, s.wiped(h.Disks[0]))
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := append(must(filepath.Glob(filepath.Join(repository, "docs", "*.md")))(t), filepath.Join(repository, "README.md"))
	readme := string(must(os.ReadFile(pages[len(pages)-1]))(t))
	for _, page := range pages {
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(readme, "| ["+name+"](") {
			t.Errorf("the README's table lacks %s", name)
		}
		for _, link := range docLink.FindAllStringSubmatch(string(must(os.ReadFile(page))(t)), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || (link[2] != "" && !hasHeading(t, target, link[2])) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}

func hasHeading(t *testing.T, page, anchor string) bool {
	spell := strings.NewReplacer(" ", "-", ",", "", "`", "", "'", "", ":", "", ".", "")
	for _, match := range heading.FindAllStringSubmatch(string(must(os.ReadFile(page))(t)), -1) {
		if spell.Replace(strings.ToLower(match[1])) == anchor {
			return true
		}
	}
	return false
}
