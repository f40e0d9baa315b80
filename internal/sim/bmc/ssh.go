package bmc

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/internal/base/backoff"
)

// consolePoll is how often the console's file is looked at.
const consolePoll = 20 * time.Millisecond

// sharedConn serves SSH on Redfish's port, so that a rack needs one port for each host. An SSH client's first bytes tell it.
type sharedConn struct {
	*net.TCPConn
	bmc   *BMC
	known bool
}

func (c *sharedConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.known {
		return n, err
	}
	if c.known = true; !bytes.HasPrefix(p[:n], []byte("SSH-")) {
		return n, err
	}
	if _ = c.SetDeadline(time.Time{}); !c.bmc.Faults().NoSSH {
		c.bmc.serveSSH(rewound{c.TCPConn, io.MultiReader(bytes.NewReader(p[:n]), c.TCPConn)})
	}
	return 0, io.EOF
}

type rewound struct {
	net.Conn
	from io.Reader
}

func (r rewound) Read(p []byte) (int, error) { return r.from.Read(p) }

// SSHHostKey returns the fingerprint of the host key, which changes with the certificate.
func (b *BMC) SSHHostKey() string { return ssh.FingerprintSHA256(b.hostKey().PublicKey()) }

func (b *BMC) hostKey() ssh.Signer {
	seed := sha256.Sum256([]byte(b.Fingerprint() + b.machine.Hardware().System.UUID))
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:])) // it takes any key of this type
	return signer
}

func (b *BMC) sshConfig() *ssh.ServerConfig {
	check := func(c ssh.ConnMetadata, password string) (*ssh.Permissions, error) {
		if b.Faults().SSHDenied {
			password = ""
		}
		if !b.checkPassword(c.User(), password) {
			return nil, errors.New("access denied")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{KeyboardInteractiveCallback: func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, err := ask("", "", []string{"Password: "}, []bool{false})
		if err != nil {
			return nil, err
		}
		return check(c, answers[0])
	}}
	cli := b.profile.ssh
	if !cli.asks {
		config.PasswordCallback = func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) { return check(c, string(password)) }
	}
	if cli.old {
		config.KeyboardInteractiveCallback = nil
		config.Config = ssh.Config{KeyExchanges: []string{ssh.InsecureKeyExchangeDH1SHA1}, Ciphers: []string{ssh.InsecureCipherAES128CBC}, MACs: []string{ssh.HMACSHA1}}
	}
	config.AddHostKey(b.hostKey())
	return config
}

// serveSSH serves one terminal. It takes a shell and no command, as some BMCs do.
func (b *BMC) serveSSH(conn net.Conn) {
	_, channels, requests, err := ssh.NewServerConn(conn, b.sshConfig())
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	asked, ok := <-channels
	if !ok {
		return
	}
	terminal, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer terminal.Close()
	for r := range requests {
		_ = r.Reply(r.Type == "pty-req" || r.Type == "shell", nil)
		if r.Type == "shell" {
			go ssh.DiscardRequests(requests)
			b.runCommandLine(bufio.NewReader(terminal), terminal)
			return
		}
	}
}

func (b *BMC) runCommandLine(keys *bufio.Reader, screen io.Writer) {
	cli := b.profile.ssh
	if cli.prompt == "" {
		b.runConsole(keys, screen)
		return
	}
	fmt.Fprintf(screen, "User %s is logged in to the BMC at %s\r\n", b.Login().Username, b.Addr())
	for lines, done := cli.lines(), 0; ; {
		fmt.Fprint(screen, "\r\n"+cli.prompt)
		line, err := keys.ReadString('\r')
		if err != nil {
			return
		}
		fmt.Fprint(screen, line+"\n")
		if strings.TrimSpace(line) != lines[done] {
			fmt.Fprint(screen, "No such command.\r\n")
		} else if done = (done + 1) % len(lines); done == 0 {
			b.runConsole(keys, screen)
		}
	}
}

// runConsole shows what is appended to the console's file, until the keys that leave it. The
// machines have no keyboard, so other keys are appended too, as a terminal echoes them.
func (b *BMC) runConsole(keys *bufio.Reader, screen io.Writer) {
	if !b.consoleUser.TryLock() {
		fmt.Fprint(screen, "The serial port is in use.\r\n")
		return
	}
	defer b.consoleUser.Unlock()
	file, err := os.OpenFile(b.console, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		fmt.Fprint(screen, "There is no serial port.\r\n")
		return
	}
	defer file.Close()
	shown, _ := file.Seek(0, io.SeekEnd)

	var showing sync.WaitGroup
	defer showing.Wait()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	showing.Go(func() {
		for buffer := make([]byte, 4096); backoff.Sleep(ctx, consolePoll) == nil; {
			n, _ := io.CopyBuffer(screen, io.NewSectionReader(file, shown, 1<<20), buffer)
			shown += n
		}
	})
	for leave, typed := b.profile.ssh.leaveKeys(), ""; typed != leave; {
		key, err := keys.ReadByte()
		if err != nil {
			return
		}
		_, _ = file.Write([]byte{key})
		typed += string(key)
		typed = typed[max(0, len(typed)-len(leave)):]
	}
}
