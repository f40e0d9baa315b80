//go:build peers

package redfish

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		expect.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func listenTCP(t *testing.T) (*net.TCPListener, int) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// runSSHD gives sshd accounts and logs of its own, in a mount namespace. Its first argument is the program.
const runSSHD = `set -e
for name in passwd shadow pam.d; do mount --bind $name /etc/$name; done
mount -t tmpfs none /run
mount -t tmpfs none /var/log
mount --bind "$(dirname "$1")/../lib/openssh" /usr/lib/openssh
mkdir -m 755 /run/sshd
exec "$1" -i -f "$PWD/sshd_config" -E "$PWD/log"
`

// commandLine knows Lenovo's command for the console, behind which a machine answers one line.
const commandLine = `echo "Welcome to the BMC"
while printf 'system> ' && read -r command; do
	[ "$command" = "console 1" ] && printf 'login: ' && read -r name && echo "hello $name" && read -r name
done
`

// startOpenSSH returns the port and the folder of an sshd that has one account, admin.
func startOpenSSH(t *testing.T, password, keyType, settings string) (port int, dir string) {
	program, dir := testtool.Need(t, "sshd"), t.TempDir()
	if os.Geteuid() != 0 {
		testtool.Skip(t, "sshd checks a password only as root")
	}
	testtool.Run(t, "ssh-keygen", "-q", "-t", keyType, "-N", "", "-f", dir+"/key")
	writeFiles(t, dir, map[string]string{
		"passwd":      "admin:x:0:0::/:/bin/sh\nsshd:x:65534:65534::/run/sshd:/bin/false\n",
		"shadow":      "admin:" + strings.TrimSpace(testtool.Run(t, "openssl", "passwd", "-6", password)) + ":20000::::::\n",
		"pam.d/sshd":  "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n",
		"cli":         commandLine,
		"sshd_config": fmt.Sprintf("HostKey %s/key\nForceCommand sh %[1]s/cli\nPermitRootLogin yes\nDisableForwarding yes\nUsePAM yes\n%s\n", dir, settings),
	})
	listener, port := listenTCP(t)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			socket, _ := conn.File()
			cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", runSSHD, "sh", program)
			cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, socket, socket, t.Output(), time.Second
			_ = cmd.Run() // it fails when a client hangs up
			_, _ = socket.Close(), conn.Close()
		}
	})
	return port, dir
}

func TestPeerOpenSSH(t *testing.T) {
	for name, c := range map[string]struct{ keyType, settings string }{
		"both kinds of login":  {"ed25519", ""},
		"keyboard-interactive": {"ecdsa", "PasswordAuthentication no"},
		"an old BMC's algorithms": {"rsa", "KbdInteractiveAuthentication no\nKexAlgorithms diffie-hellman-group1-sha1\n" +
			"Ciphers aes128-cbc\nMACs hmac-sha1\nHostKeyAlgorithms ssh-rsa"},
	} {
		t.Run(name, func(t *testing.T) {
			secret := rand.Text()
			port, dir := startOpenSSH(t, secret, c.keyType, c.settings)
			r := newVendorRig(t, "lenovo")
			r.target.Address.RawQuery = fmt.Sprint("console=ssh:", port)
			r.target.TrustSSHKey = func(_ context.Context, key string) error {
				if want := strings.Fields(testtool.Run(t, "ssh-keygen", "-l", "-f", dir+"/key.pub"))[1]; key != want {
					return fmt.Errorf("the host key is %s, and ssh-keygen says %s", key, want)
				}
				return nil
			}
			r.fails(<-r.attach().ended, api.CodeCredentialsRejected)

			r.target.Login.Password = api.Secret(secret)
			r.bmc.SetPassword(r.target.Login.Password)
			a := r.attach()
			expect.Equal(t, "the screen", a.shows("login: "), "\r\nlogin: ")
			a.press("root\r")
			a.shows("hello root")
			a.press("\r") // which leads back to the prompt
			r.must(<-a.ended)
			log, err := os.ReadFile(dir + "/log")
			r.must(err)
			expect.Equal(t, "wrong passwords in\n"+string(log), strings.Count(string(log), "Failed password")+strings.Count(string(log), "Authentication failure"), 1)
		})
	}
}

func TestPeerOpenIPMIConsole(t *testing.T) {
	program, dir := testtool.Need(t, "ipmi_sim"), t.TempDir()
	serial, serialPort := listenTCP(t)
	free, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.NoError(t, err)
	port := free.LocalAddr().(*net.UDPAddr).Port
	expect.NoError(t, os.CopyFS(dir, os.DirFS("../ipmi/testdata/openipmi")))
	config, err := os.ReadFile(dir + "/lan.conf")
	expect.NoError(t, err)
	writeFiles(t, dir, map[string]string{
		"lan.conf": strings.Replace(string(config), "PORT", fmt.Sprint(port), 1) + fmt.Sprintf("sol \"tcp:127.0.0.1:%d\" 115200\n", serialPort),
	})
	expect.NoError(t, free.Close())
	cmd := exec.CommandContext(t.Context(), program, "-n", "-c", "lan.conf", "-f", "bmc.emu", "-s", ".")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, t.Output(), t.Output(), time.Second
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	expect.NoError(t, serial.SetDeadline(time.Now().Add(time.Minute)))
	machine, err := serial.Accept()
	expect.NoError(t, err)
	defer machine.Close()
	go func() { _, _ = io.Copy(machine, machine) }() //nolint:gocritic // the machine echoes

	r := newRig(t)
	r.target.Address.RawQuery, r.target.Login.Password = fmt.Sprint("console=ipmi:", port), "0123456789"
	r.bmc.SetPassword(r.target.Login.Password)
	for range 2 { // the second finds the console free
		a := r.attach()
		a.shows("")
		keys := strings.Repeat("0123456789", 200) // enough for the packet numbers to wrap
		a.press(keys)
		expect.Equal(t, "the screen", a.shows(keys), keys)
		r.fails(<-r.attach().ended, api.CodeInUse)
		a.detach()
		r.must(<-a.ended)
	}
}
