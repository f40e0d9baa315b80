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
)

const (
	maxMediaBytes = 16 << 30
	mediaTimeout  = 10 * time.Minute
)

func (c Config) consolePath() string { return filepath.Join(c.Dir, "console.log") }
func (c Config) mediaPath() string   { return filepath.Join(c.Dir, "cd.iso") }

func (c Config) diskPath(i int) string {
	return filepath.Join(c.Dir, fmt.Sprintf("disk%d.raw", i))
}

// varsPath depends on Secure Boot because the variables hold its keys.
func (c Config) varsPath() string {
	if c.SecureBoot {
		return filepath.Join(c.Dir, "vars-secure.fd")
	}
	return filepath.Join(c.Dir, "vars.fd")
}

// createFiles makes what the machine lacks and keeps what it has.
func (c Config) createFiles() error {
	if err := os.MkdirAll(c.Dir, 0o750); err != nil {
		return err
	}
	for i, d := range c.Hardware.Disks {
		if err := createDisk(c.diskPath(i), d.SizeBytes); err != nil {
			return err
		}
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
	if err := os.WriteFile(c.varsPath()+".new", vars, 0o600); err != nil {
		return err
	}
	return os.Rename(c.varsPath()+".new", c.varsPath())
}

func (c Config) openConsole() (*os.File, error) {
	return os.OpenFile(c.consolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func createDisk(path string, size int64) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		// The guest erases its disks, so a link to a real one must not pass.
		return fmt.Errorf("%s is not a regular file: remove it", path)
	case info.Size() != 0 && info.Size() != size:
		return fmt.Errorf("%s has %d bytes, not %d: remove it, or use another folder", path, info.Size(), size)
	}
	return os.Truncate(path, size)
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
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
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
