package sshconsole

import (
	"bytes"
	"context"
	"io"
	"net"
	"regexp"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/fence"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

const (
	dialTimeout = 15 * time.Second
	// quiet is how long output has to rest for its last line to count as a prompt.
	quiet = 500 * time.Millisecond
	// longestHold and maxHeld bound how much of a console's first output is held back to see whether the command worked.
	longestHold = 2 * time.Second
	maxHeld     = 16 << 10
	maxPrompt   = 256
)

// Console is a drivers.Console.
type Console struct {
	// Address is HOST:PORT.
	Address string
	Login   api.Login
	// Commands are typed at the BMC's prompt, one after another. Without any, the port is the console itself.
	Commands []string
	TrustKey func(ctx context.Context, fingerprint string) error
	Permit   fence.Permit
	// OpenTimeout bounds the login and the commands.
	OpenTimeout time.Duration
}

// Console attaches until ctx ends or the BMC ends the session. TCP's keep-alive notices a BMC that has vanished.
func (c Console) Console(ctx context.Context, keys io.Reader, screen io.Writer) error {
	err := c.attach(ctx, keys, screen)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it is how a console is left
	}
	return err
}

func (c Console) attach(ctx context.Context, keys io.Reader, screen io.Writer) error {
	conn, err := c.Permit.Guard((&net.Dialer{Timeout: dialTimeout}).DialContext)(ctx, "tcp", c.Address)
	if err != nil {
		return c.failure(api.CodeBMCUnreachable, "the BMC cannot be reached; check that its SSH is on", err.Error())
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	_ = conn.SetDeadline(time.Now().Add(c.OpenTimeout))
	client, err := c.logIn(ctx, conn)
	if err != nil {
		return err
	}
	t, err := openTerminal(ctx, client)
	if err != nil {
		return c.failure(api.CodeBMCRefused, "the BMC opens no terminal; it may have no session to spare", err.Error())
	}
	first, err := c.enter(t)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	go func() { _, _ = io.Copy(t.input, keys) }()
	return t.show(first, screen)
}

// enter types the commands, and returns what the console has shown so far.
func (c Console) enter(t *terminal) ([]byte, error) {
	if len(c.Commands) == 0 {
		return nil, nil
	}
	for _, command := range c.Commands {
		for t.tail = nil; !promptShape.MatchString(t.lastLine()); {
			if _, open := t.settle(); !open {
				return nil, c.failure(api.CodeBMCRefused, "the BMC's command line showed no prompt", string(t.tail))
			}
		}
		t.prompt = t.lastLine()
		_, _ = io.WriteString(t.input, command+"\r") // a failure ends the output too
	}
	t.tail = nil
	last := c.Commands[len(c.Commands)-1]
	output, open := t.settle()
	if _, afterEcho, ok := bytes.Cut(output, []byte(last)); ok {
		output = afterEcho
	}
	if !open || t.atPrompt() {
		return nil, c.failure(api.CodeBMCRefused, "the BMC did not start the console on `"+last+"`; it may be in use or turned off", string(output))
	}
	return output, nil
}

func (c Console) failure(code api.Code, what, quote string) error {
	if quote = redact.Text(quote, c.Login.Password.Reveal()); quote != "" {
		what += ": " + quote
	}
	return api.Errorf(code, "cannot open the console at %s: %s", c.Address, what)
}

var (
	promptShape     = regexp.MustCompile(`[>#$]$`)
	controlSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x00`)
)

// terminal is a login session, which is watched for the BMC's prompt.
type terminal struct {
	input  io.Writer
	output <-chan []byte
	// tail is the end of the output, and prompt the line at which the last command was typed.
	tail   []byte
	prompt string
}

// openTerminal asks for a shell and not a command, which not every BMC takes.
func openTerminal(ctx context.Context, client *ssh.Client) (*terminal, error) {
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	// These two fail only after the start.
	input, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	if err := session.RequestPty("vt100", 25, 80, nil); err != nil {
		return nil, err
	}
	if err := session.Shell(); err != nil {
		return nil, err
	}
	output := make(chan []byte)
	go func() {
		defer close(output)
		buffer := make([]byte, 2048)
		for {
			n, err := stdout.Read(buffer)
			if err != nil {
				return
			}
			select {
			case output <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				return
			}
		}
	}()
	return &terminal{input: input, output: output}, nil
}

func (t *terminal) remember(data []byte) {
	t.tail = append(t.tail, data...)
	t.tail = t.tail[max(0, len(t.tail)-maxPrompt):]
}

func (t *terminal) lastLine() string {
	line := t.tail[bytes.LastIndexAny(t.tail, "\r\n")+1:]
	return string(bytes.TrimSpace(controlSequence.ReplaceAll(line, nil)))
}

func (t *terminal) atPrompt() bool { return t.prompt != "" && t.lastLine() == t.prompt }

// settle returns the output up to its next rest.
func (t *terminal) settle() (output []byte, open bool) {
	for limit := time.After(longestHold); len(output) < maxHeld; {
		select {
		case data, open := <-t.output:
			if !open {
				return output, false
			}
			t.remember(data)
			output = append(output, data...)
		case <-time.After(quiet):
			return output, true
		case <-limit:
			return output, true
		}
	}
	return output, true
}

// show copies the output, from first on, until the session ends or is back at the BMC's prompt.
func (t *terminal) show(first []byte, screen io.Writer) error {
	for data, open := first, true; open; t.remember(data) {
		if _, err := screen.Write(data); err != nil {
			return api.Errorf(api.CodeCancelled, "cannot show the console: %v", err)
		}
		var left <-chan time.Time
		if t.atPrompt() {
			left = time.After(quiet)
		}
		select {
		case data, open = <-t.output:
		case <-left:
			return nil
		}
	}
	return nil
}
