package sshconsole

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/api"
)

// logIn does the handshake. Any failure after the password has been sent counts
// as a rejection, since some BMCs just hang up or fall silent.
func (c Console) logIn(ctx context.Context, conn net.Conn) (*ssh.Client, error) {
	sent := false
	password := func() (string, error) {
		if sent {
			return "", errors.New("the password was not accepted")
		}
		sent = true
		return c.Login.Password.Reveal(), nil
	}
	answer := func(_, _ string, questions []string, _ []bool) (answers []string, err error) {
		answers = make([]string, len(questions))
		if len(questions) > 1 {
			err = errors.New("the BMC asks for more than a password")
		} else if len(questions) == 1 {
			answers[0], err = password()
		}
		return answers, err
	}
	config := withOldAlgorithms()
	config.User = c.Login.Username
	// A BMC that offers both may take the password only as the answer to a question.
	config.Auth = []ssh.AuthMethod{ssh.KeyboardInteractive(answer), ssh.PasswordCallback(password)}
	config.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error {
		if c.TrustKey == nil {
			return api.Errorf(api.CodeCertificateInvalid, "no SSH host key is trusted")
		}
		return c.TrustKey(ctx, ssh.FingerprintSHA256(key))
	}

	secured, channels, requests, err := ssh.NewClientConn(conn, c.Address, config)
	if err == nil {
		return ssh.NewClient(secured, channels, requests), nil
	}
	if own, ok := errors.AsType[*api.Error](err); ok {
		return nil, own
	}
	if sent {
		return nil, c.failure(api.CodeCredentialsRejected, "the BMC did not accept the login; check that the account may use SSH", err.Error())
	}
	if _, lost := errors.AsType[net.Error](err); lost {
		return nil, c.failure(api.CodeBMCUnreachable, "the BMC did not finish the SSH handshake", err.Error())
	}
	return nil, c.failure(api.CodeBMCRefused, "the BMC's SSH took no login by password", err.Error())
}

// withOldAlgorithms offers SHA-1, small groups and CBC too, which is all that old BMCs have. They
// come last, and the host key signs the offers, so nobody in between can bring them forward.
func withOldAlgorithms() *ssh.ClientConfig {
	good, old := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	without := func(part string, names ...[]string) []string {
		return slices.DeleteFunc(slices.Concat(names...), func(name string) bool { return strings.Contains(name, part) })
	}
	return &ssh.ClientConfig{
		Config: ssh.Config{
			KeyExchanges: slices.Concat(good.KeyExchanges, old.KeyExchanges),
			Ciphers:      without("arcfour", good.Ciphers, old.Ciphers),
			MACs:         slices.Concat(good.MACs, old.MACs),
		},
		HostKeyAlgorithms: without("-cert-", good.HostKeys, old.HostKeys), // a certificate's fingerprint changes when it is renewed
	}
}
