package plugin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	// maxOutput is the most that a plugin may print on stdout, and on stderr.
	maxOutput = 1 << 20
	// pipeWait is how long a child that has left the process group may hold the pipes open.
	pipeWait = time.Second
)

// inherited is all of hostd's environment that a plugin gets. The rest may hold secrets.
var inherited = []string{"PATH", "HOME", "LANG", "TMPDIR", "TZ"}

// program is the absolute path of a plugin.
type program string

func (p program) name() string { return filepath.Base(string(p)) }

type output struct {
	stdout, stderr []byte
	// exit is nil for an exit status of 0.
	exit error
}

func (o output) complaint() string {
	if len(bytes.TrimSpace(o.stderr)) == 0 {
		return ""
	}
	return "; stderr: " + string(o.stderr)
}

// check refuses a plugin that another user could swap, since it is given passwords.
func (p program) check() error {
	target, err := filepath.EvalSymlinks(string(p))
	if err != nil {
		return err
	}
	for _, path := range []string{target, filepath.Dir(target), filepath.Dir(string(p))} {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return err
		case path == target && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0):
			return api.Errorf(api.CodeInvalid, "%s is not an executable file", path)
		case info.Mode()&0o022 != 0:
			return api.Errorf(api.CodeInvalid, "%s is writable by others; run chmod go-w on it", path)
		case !trustedOwner(info):
			return api.Errorf(api.CodeInvalid, "%s belongs to neither root nor hostd's user", path)
		}
	}
	return nil
}

// run gives the plugin its input and waits for it. Nothing in its process group outlives the call.
func (p program) run(parent context.Context, input []byte) (out output, err error) {
	if err := p.check(); err != nil {
		return out, startError(err)
	}
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	cmd := exec.CommandContext(ctx, string(p))
	cmd.Dir, cmd.Env = "/", []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	ownGroup(cmd)

	// With exec's own pipes, Wait would wait for the plugin's children too.
	stdout, err := newCapture(cancel)
	if err != nil {
		return out, startError(err)
	}
	defer stdout.finish()
	stderr, err := newCapture(cancel)
	if err != nil {
		return out, startError(err)
	}
	defer stderr.finish()
	cmd.Stdout, cmd.Stderr = stdout.w, stderr.w
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return out, startError(err)
	}
	go func() {
		_, _ = stdin.Write(input) // a plugin need not read it, and Wait ends the write
		_ = stdin.Close()
	}()
	out.exit = cmd.Wait()
	killGroup(cmd)
	out.stdout, out.stderr = stdout.finish(), stderr.finish()

	// What was cut off is not quoted, as it could end in half a secret.
	switch {
	case len(out.stdout) > maxOutput || len(out.stderr) > maxOutput:
		return output{}, api.Errorf(api.CodeBMCRefused, "it printed more than %d MiB, and was killed", maxOutput>>20)
	case out.exit != nil && errors.Is(parent.Err(), context.Canceled):
		return output{}, api.Errorf(api.CodeUnavailable, "the call was cancelled")
	case out.exit != nil && parent.Err() != nil:
		return output{}, api.Errorf(api.CodeBMCUnreachable, "it did not finish in time, and was killed")
	}
	return out, nil
}

func startError(err error) error {
	code := api.CodeUnavailable
	switch {
	case api.HasCode(err, api.CodeInvalid):
		return err
	case errors.Is(err, fs.ErrNotExist):
		code = api.CodeMissing
	}
	return api.Errorf(code, "it cannot be started: %v", err)
}

// capture reads a pipe, up to one byte more than maxOutput.
type capture struct {
	w *os.File
	// finish returns what was written, once the writers are dead.
	finish func() []byte
}

func newCapture(overflow func()) (capture, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return capture{}, err
	}
	read := make(chan []byte, 1)
	go func() {
		data, _ := io.ReadAll(io.LimitReader(r, maxOutput+1)) // the only error is finish's deadline
		if len(data) > maxOutput {
			overflow()
		}
		read <- data
	}()
	return capture{w: w, finish: sync.OnceValue(func() []byte {
		defer r.Close()
		_ = w.Close()
		_ = r.SetReadDeadline(time.Now().Add(pipeWait))
		return <-read
	})}, nil
}
