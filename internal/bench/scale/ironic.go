//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/bench/daemon"
)

const (
	nodesPath     = "/v1/nodes"
	ironicHeaders = "X-OpenStack-Ironic-API-Version: 1.82\r\n"
)

type ironic struct{ script, dir string }

// ironicAddress returns a free port for Ironic's API, if its client is installed.
func ironicAddress() (string, error) {
	if _, err := exec.LookPath("baremetal"); err != nil {
		return "", fmt.Errorf("install python3-ironic and python3-ironicclient, or leave this part out: %w", err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

func (i ironic) start(ctx context.Context) (*daemon.Process, error) {
	address, err := ironicAddress()
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(address)
	dir := filepath.Join(i.dir, "ironic")
	p := &daemon.Process{Cmd: exec.CommandContext(ctx, i.script, dir, port), Network: "tcp", Address: address, Headers: ironicHeaders}
	// The driver appears once the conductor is up too.
	return p, p.Start(ctx, dir+".log", "/v1/drivers/fake-hardware")
}

func (ironic) paths() (collection, items string) { return nodesPath, "nodes" }

func (i ironic) cli(ctx context.Context, address string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "baremetal", "node", "list")
	cmd.Env = []string{"OS_AUTH_TYPE=none", "OS_ENDPOINT=http://" + address, "HOME=" + i.dir, "PATH=" + os.Getenv("PATH")}
	return cmd
}

func (ironic) enrol(c *daemon.Client, name string) error {
	return c.Call("POST", nodesPath, fmt.Sprintf(`{"name":%q,"driver":"fake-hardware"}`, name), nil)
}

func (i ironic) lifecycle(c *daemon.Client, name string) error {
	if err := i.enrol(c, name); err != nil {
		return err
	}
	node := nodesPath + "/" + name
	for _, step := range []struct{ verb, state string }{
		{"manage", "manageable"}, {"provide", "available"}, {"active", "active"}, {"deleted", "available"},
	} {
		if err := c.Call("PUT", node+"/states/provision", fmt.Sprintf(`{"target":%q}`, step.verb), nil); err != nil {
			return err
		}
		if err := awaitNode(c, node, step.state); err != nil {
			return err
		}
	}
	return c.Call("DELETE", node, "", nil)
}

// awaitNode polls, as Ironic has no way to wait, and backs off so as not to crowd out the work.
func awaitNode(c *daemon.Client, path, state string) error {
	deadline := time.Now().Add(daemon.Patience)
	for pauses := (backoff.Pauses{First: 50 * time.Millisecond, Longest: time.Second}); backoff.Sleep(c.Context, pauses.Next()) == nil; {
		var node struct {
			State       string `json:"provision_state"`
			Reservation string `json:"reservation"`
			LastError   string `json:"last_error"`
		}
		switch err := c.Call("GET", path+"?fields=provision_state,reservation,last_error", "", &node); {
		case err != nil:
			return err
		case node.LastError != "" || time.Now().After(deadline):
			return fmt.Errorf("%s did not become %s: %+v", path, state, node)
		case node.State == state && node.Reservation == "":
			return nil
		}
	}
	return c.Context.Err()
}
