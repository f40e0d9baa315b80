package trust

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/base/certs"
)

// Verifier judges the certificates of one BMC. It does so during the handshake,
// so nothing is ever sent to a peer that it refuses.
type Verifier struct {
	host         string
	roots        *x509.CertPool // nil for the system's
	firstContact bool

	mu        sync.Mutex
	presented string
	pin       string
	learned   bool // the pin is from first contact
}

// New returns a Verifier for the BMC at host, a name or IP address without a port.
func New(host string, t drivers.Trust) (*Verifier, error) {
	v := &Verifier{host: host}
	switch {
	case t.Fingerprint != "":
		pin, ok := certs.ParseFingerprint(t.Fingerprint)
		if !ok {
			return nil, api.Errorf(api.CodeInvalid, "the BMC's fingerprint must be sha256: and 64 hex digits")
		}
		v.pin = pin
	case t.CACert != "":
		v.roots = x509.NewCertPool()
		if !v.roots.AppendCertsFromPEM([]byte(t.CACert)) {
			return nil, api.Errorf(api.CodeInvalid, "the BMC's CA holds no PEM certificate")
		}
	default:
		v.firstContact = t.FirstContact
	}
	return v, nil
}

// TLSConfig returns a client configuration whose handshake fails with an
// *api.Error if the certificate is not trusted.
func (v *Verifier) TLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does the checking
		VerifyConnection:   func(s tls.ConnectionState) error { return v.verify(s.PeerCertificates) },
	}
}

// Learned returns the fingerprint that was accepted on first contact, if any.
func (v *Verifier) Learned() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.learned {
		return ""
	}
	return v.pin
}

// Presented returns the fingerprint of the latest certificate, whether or not it was accepted.
func (v *Verifier) Presented() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.presented
}

func (v *Verifier) verify(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return api.Errorf(api.CodeCertificateInvalid, "the BMC presented no certificate")
	}
	got := certs.Fingerprint(chain[0].Raw)

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.presented = got; v.pin == got {
		return nil
	}
	if v.pin != "" {
		return refusal(api.CodeCertificateChanged, fmt.Sprintf("the BMC's certificate changed from %s to %s; if you expected that,", v.pin, got), got)
	}

	options := x509.VerifyOptions{DNSName: v.host, Roots: v.roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	switch {
	case err == nil:
		// A BMC that the roots vouched for may not turn self-signed later.
		v.firstContact = false
		return nil
	case v.firstContact:
		v.pin, v.learned = got, true
		return nil
	}
	// The cause quotes names from the certificate, so it is bounded and escaped.
	return refusal(api.CodeCertificateInvalid, fmt.Sprintf("the BMC's certificate is not trusted (%.200q); give the host its CA, or", err.Error()), got)
}

// refusal ends its message with how to accept the certificate.
func refusal(code api.Code, start, fingerprint string) error {
	return &api.Error{Code: code, Message: start + " accept it with `hostctl host set NAME --bmc-fingerprint " + fingerprint + "`", Fingerprint: fingerprint}
}
