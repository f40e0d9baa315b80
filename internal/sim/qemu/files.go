package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd-project/hostd/internal/base/atomicfile"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

const (
	maxMediaBytes = 16 << 30
	mediaTimeout  = 10 * time.Minute
)

func (c Config) files() machine.Files { return machine.Files{Dir: c.Dir, Disks: c.Hardware.Disks} }
func (c Config) mediaPath() string    { return filepath.Join(c.Dir, "cd.iso") }

// varsPath depends on Secure Boot because the variables hold its keys.
func (c Config) varsPath() string {
	if c.SecureBoot {
		return filepath.Join(c.Dir, "vars-secure.fd")
	}
	return filepath.Join(c.Dir, "vars.fd")
}

// createFiles makes what the machine lacks and keeps what it has.
func (c Config) createFiles() error {
	if err := c.files().CreateDisks(); err != nil {
		return err
	}
	console, err := c.openConsole()
	if err != nil {
		return err
	}
	console.Close()
	if _, err := os.Stat(c.varsPath()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	_, factory := c.firmware()
	vars, err := os.ReadFile(factory)
	if err != nil {
		return err
	}
	return atomicfile.Write(c.varsPath(), vars)
}

func (c Config) openConsole() (*os.File, error) {
	return os.OpenFile(c.files().ConsolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// fetchMedia copies an ISO to path. Its errors leave out the URL, which holds a secret.
func fetchMedia(ctx context.Context, mediaURL, path string) (err error) {
	defer func() {
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, mediaTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, mediaURL, nil)
	if err != nil {
		return err
	}
	// A BMC knows nothing of this process's proxy settings.
	client := http.Client{Transport: machine.MediaTransport()}
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d", resp.StatusCode)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	n, err := io.Copy(f, io.LimitReader(resp.Body, maxMediaBytes+1))
	if n > maxMediaBytes {
		err = fmt.Errorf("the ISO is larger than %d GiB", maxMediaBytes>>30)
	}
	return errors.Join(err, f.Close())
}
