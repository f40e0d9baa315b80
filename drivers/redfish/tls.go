package redfish

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/hostd-project/hostd/api"
)

func (w *wire) tlsConfig() *tls.Config {
	config := w.verifier.TLSConfig()
	config.ServerName = w.address.host
	// A post-quantum key share costs each poll CPU time and a kilobyte of hello.
	config.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
	if w.address.legacyTLS {
		allowLegacy(config)
	}
	return config
}

// allowLegacy is for BMCs such as H3C's HDM, which has only RSA key exchange.
func allowLegacy(config *tls.Config) {
	config.MinVersion = tls.VersionTLS10
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
}

// dialTLS does the handshake itself, to tell its failures from all others.
func (w *wire) dialTLS(ctx context.Context, network, hostPort string) (net.Conn, error) {
	plain, err := w.dial(ctx, network, hostPort)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, w.limits.connect)
	defer cancel()
	conn := tls.Client(plain, w.tlsConfig())
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		return nil, w.handshakeFailure(ctx, hostPort, err)
	}
	return conn, nil
}

func (w *wire) handshakeFailure(ctx context.Context, hostPort string, err error) error {
	_, untrusted := errors.AsType[*api.Error](err)
	if untrusted || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return err
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return failf(api.CodeBMCRefused, "the BMC does not speak TLS on this port; check the port, or add +http to the scheme")
	}
	f := &failure{code: api.CodeBMCRefused, what: "the TLS handshake failed", quote: err.Error()}
	switch {
	case !w.address.legacyTLS && w.needsLegacyTLS(ctx, hostPort):
		f.what = "the BMC has only old TLS versions or ciphers; update its firmware, or add ?tls=legacy to its address"
	case dropped(err):
		f.code, f.what = api.CodeBMCUnreachable, "the BMC hung up during the TLS handshake"
	}
	return f
}

// needsLegacyTLS tries the handshake as ?tls=legacy would, and sends nothing after it. The
// error of the first cannot tell: an old BMC may just hang up, and so does one that is restarting.
func (w *wire) needsLegacyTLS(ctx context.Context, hostPort string) bool {
	plain, err := w.dial(ctx, "tcp", hostPort)
	if err != nil {
		return false
	}
	defer plain.Close()
	config := w.tlsConfig()
	config.VerifyConnection = nil // so that nothing is pinned
	allowLegacy(config)
	conn := tls.Client(plain, config)
	if conn.HandshakeContext(ctx) != nil {
		return false
	}
	agreed := conn.ConnectionState()
	return agreed.Version < tls.VersionTLS12 ||
		slices.ContainsFunc(tls.InsecureCipherSuites(), func(s *tls.CipherSuite) bool { return s.ID == agreed.CipherSuite })
}
