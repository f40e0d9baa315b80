package cli

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/server"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still pick another
	testscript.Main(m, map[string]func(){"hostctl": func() { os.Exit(Main(os.Args[1:])) }})
}

// TestScripts runs hostctl as a user types it. Each script has a daemon of its own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			daemon := daemontest.Start(env.T().(testing.TB), daemontest.Options{
				Configure: func(c *server.Config) { c.API.Listen = "127.0.0.1:0" },
			})
			env.Setenv("SOCKET", daemon.Server)
			env.Setenv("TCP", daemon.TCP)
			env.Setenv("CERT", filepath.Join(daemon.DataDir, "api-cert.pem"))
			env.Setenv("HOSTCTL_SERVER", daemon.Server)
			env.Setenv("RAMDISKS", daemon.RamdiskDir)
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each run under -race takes a second more
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"expand": expand, "exits": exits, "json": jsonField, "rack": rack, "as": as, "fingerprint": fingerprint,
		},
	})
}

// as FILE goes on over TCP with the token in the file, and "as socket" as the administrator.
func as(ts *testscript.TestScript, _ bool, args []string) {
	if args[0] == "socket" {
		ts.Setenv(envServer, ts.Getenv("SOCKET"))
		return
	}
	ts.Setenv(envServer, ts.Getenv("TCP"))
	ts.Setenv(envCACert, ts.Getenv("CERT"))
	ts.Setenv(envToken, ts.ReadFile(args[0]))
}

// fingerprint sets $PIN to that of the daemon's certificate.
func fingerprint(ts *testscript.TestScript, _ bool, _ []string) {
	block, _ := pem.Decode([]byte(ts.ReadFile(ts.Getenv("CERT"))))
	ts.Setenv("PIN", fmt.Sprintf("sha256:%x", sha256.Sum256(block.Bytes)))
}

// exits CODE PROGRAM ARGS... is exec with an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// json PATH PATTERN [VARIABLE] checks that stdout is one JSON document whose
// value at the dotted path matches as a whole, and can keep that value.
func jsonField(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for key := range strings.SplitSeq(args[0], ".") {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		value = object[key]
		if i, err := strconv.Atoi(key); err == nil && i < len(list) {
			value = list[i]
		}
	}
	text, isString := value.(string)
	if !isString {
		data, err := json.Marshal(value)
		ts.Check(err)
		text = string(data)
	}
	if !regexp.MustCompile("^(?:" + args[1] + ")$").MatchString(text) {
		ts.Fatalf("%s is %s, want %s", args[0], text, args[1])
	}
	if len(args) > 2 {
		ts.Setenv(args[2], text)
	}
}

// rack [on|VENDOR] starts one simulated machine, and sets $BMC, $PASSWORD, $IMAGE and $SUM. A vendor's machine
// has a RAID controller, and $NEW_BIOS and $NEW_BMC are then the url and checksum of files with the version 9.9.
func rack(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(sim.BuildRamdisk(filepath.Join(ts.Getenv("RAMDISKS"), "default")))
	config := sim.Config{Dir: ts.MkAbs("rack"), Hosts: 1, PoweredOn: slices.Contains(args, "on")}
	if len(args) > 0 && !config.PoweredOn {
		config.Profile, config.RAID = sim.Profile(args[0]), raid.Usual
	}
	r, err := sim.Start(config)
	ts.Check(err)
	ts.Defer(func() { _ = r.Close() })
	image := filepath.Join(r.ImagesDir, "os.raw")
	ts.Check(sim.SampleImage(image, sim.MinSampleBytes))
	for _, part := range []sim.Part{sim.PartBIOS, sim.PartBMC} {
		file, name := sim.FirmwareFile(part, "9.9", 4096), string(part)+".bin"
		ts.Check(os.WriteFile(filepath.Join(r.ImagesDir, name), file, 0o600))
		ts.Setenv("NEW_"+string(part), fmt.Sprintf("url=%s/%s,checksum=sha256:%x", strings.TrimSuffix(r.ImagesURL, "/"), name, sha256.Sum256(file)))
	}
	ts.Setenv("BMC", r.Hosts[0].BMC)
	ts.Setenv("PASSWORD", r.PasswordFile)
	ts.Setenv("IMAGE", strings.TrimSuffix(r.ImagesURL, "/")+"/os.raw")
	ts.Setenv("SUM", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(ts.ReadFile(image)))))
}
