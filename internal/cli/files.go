package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/hostd-project/hostd/api"
)

const (
	byteOrderMark   = "\ufeff"
	maxKeyFileBytes = 1 << 20
)

// readFile reads the file that a flag names, or stdin for "-", and passes it through parse.
func readFile[T any](ctx context.Context, a *app, flag, path string, limit int64, parse func([]byte) (T, error)) (T, error) {
	var none T
	if path == "-" {
		if a.stdinTakenBy != "" {
			return none, usageErrorf("--%s and --%s cannot both read stdin", a.stdinTakenBy, flag)
		}
		a.stdinTakenBy = flag
	}
	data, err := interruptible(ctx, func() ([]byte, error) {
		if path == "-" {
			return io.ReadAll(io.LimitReader(a.stdin, limit+1))
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, limit+1))
	})
	switch {
	case ctx.Err() != nil:
		return none, errInterrupted
	case err != nil:
		return none, usageErrorf("--%s: %w", flag, err)
	case int64(len(data)) > limit:
		return none, usageErrorf("--%s %s: it is over the limit of %s", flag, path, byteSize(limit))
	}
	value, err := parse(data)
	if err != nil {
		return none, usageErrorf("--%s %s: %w", flag, path, err)
	}
	return value, nil
}

var errInterrupted = errors.New("interrupted; nothing was changed")

// interruptible lets an interrupt end the wait for a terminal or a pipe.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, errInterrupted
	}
}

func (a *app) readPassword(ctx context.Context, path string) (api.Secret, error) {
	tty, isFile := a.stdin.(*os.File)
	if path != "-" || !a.canAsk || !isFile {
		return readFile(ctx, a, "password-file", path, api.MaxTextLength+int64(len("\r\n")), parsePassword)
	}
	fd := int(tty.Fd())
	if state, err := term.GetState(fd); err == nil {
		defer func() { _ = term.Restore(fd, state) }() // an interrupt would leave echo off
	}
	fmt.Fprint(a.stderr, "Password: ")
	defer fmt.Fprintln(a.stderr)
	typed, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	if err != nil {
		return "", err
	}
	return parsePassword(typed)
}

// parsePassword refuses what cannot be the password meant, since a BMC locks
// an account after a few wrong ones.
func parsePassword(data []byte) (api.Secret, error) {
	text, hadNewline := strings.CutSuffix(strings.TrimPrefix(string(data), byteOrderMark), "\n")
	if hadNewline {
		text = strings.TrimSuffix(text, "\r")
	}
	switch {
	case text == "":
		return "", errors.New("the password is empty")
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", errors.New("the password is not UTF-8 text; save the file as UTF-8")
	case strings.ContainsAny(text, "\r\n"):
		return "", errors.New("it has more than one line; it must hold the password alone")
	}
	return api.Secret(text), nil
}

func holdsPrivateKey(data []byte) bool {
	return bytes.Contains(data, []byte("PRIVATE KEY--")) || bytes.Contains(data, []byte("PRIVATE KEY --")) ||
		bytes.Contains(data, []byte("PuTTY-User-Key-File"))
}

func parseCertificates(data []byte) (string, error) {
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if holdsPrivateKey(data) {
		return "", errors.New("it holds a private key; give the certificates alone")
	}
	if block, _ := pem.Decode(data); block == nil {
		return "", errors.New("it holds no PEM certificate")
	}
	return string(data), nil
}

// parseSSHKeys reads a .pub or authorized_keys file. Its errors quote nothing,
// as the wrong file may be a secret.
func parseSSHKeys(data []byte) ([]string, error) {
	if holdsPrivateKey(data) {
		return nil, errors.New("it is a private key, and was not sent; give the public one, which usually ends in .pub")
	}
	var keys []string
	for i, line := range strings.Split(strings.TrimPrefix(string(data), byteOrderMark), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if !holdsPublicKey(line) {
			return nil, fmt.Errorf("line %d is not an OpenSSH public key, such as 'ssh-ed25519 AAAA... comment'", i+1)
		}
		keys = append(keys, line)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no public key")
	}
	return keys, nil
}

// holdsPublicKey looks for a key type followed by a blob that starts with the
// same type. That allows options in front, and types that are yet to come.
func holdsPublicKey(line string) bool {
	words := strings.Fields(line)
	for i := 1; i < len(words); i++ {
		header := append(binary.BigEndian.AppendUint32(nil, uint32(len(words[i-1]))), words[i-1]...)
		blob, err := base64.StdEncoding.DecodeString(words[i])
		if err == nil && len(blob) > len(header) && bytes.HasPrefix(blob, header) {
			return true
		}
	}
	return false
}
