package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/internal/store"
)

// loadCertificate puts the operator's certificate into use. With no certFile it uses the
// daemon's own, which is made once and then kept, because clients pin it.
func (s *Server) loadCertificate(certFile, keyFile string) (fingerprint string, err error) {
	if certFile == "" {
		dir := s.cfg.Provisioner.DataDir
		certFile, keyFile = filepath.Join(dir, "api-cert.pem"), filepath.Join(dir, "api-key.pem")
		if _, err := os.Stat(certFile); errors.Is(err, fs.ErrNotExist) {
			if err := makeCertificate(certFile, keyFile, ownNames(s.cfg.API.Listen, s.cfg.API.Advertise, s.cfg.Ironic.Listen)); err != nil {
				return "", fmt.Errorf("make the API's certificate: %w", err)
			}
		}
	}
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return "", fmt.Errorf("the API's certificate %s and key %s: %w", certFile, keyFile, err)
	}
	s.cert.Store(&cert)
	return certs.Fingerprint(cert.Certificate[0]), nil
}

// apiTLS loads the API's certificate, and returns the settings of a listener that presents it.
func (s *Server) apiTLS() (_ *tls.Config, fingerprint string, err error) {
	fingerprint, err = s.loadCertificate(s.cfg.TLSCert, s.cfg.TLSKey)
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.cert.Load(), nil }
	return &tls.Config{GetCertificate: current, MinVersion: tls.VersionTLS12}, fingerprint, err
}

// ReloadCertificate reads the API's certificate again. The files are as TLSCert and TLSKey in Config. After
// an error, the old certificate stays in use.
func (s *Server) ReloadCertificate(certFile, keyFile string) error {
	if s.cert.Load() == nil {
		return nil
	}
	fingerprint, err := s.loadCertificate(certFile, keyFile)
	if err == nil {
		s.log.Info("read the API's certificate", "fingerprint", fingerprint)
	}
	return err
}

// bootCertificate returns the operator's certificate for the boot listener, or else the daemon's own.
// BMCs may have been told to trust that, so it is made anew only if it does not name the advertised address.
func (s *Server) bootCertificate() (tls.Certificate, error) {
	if s.cfg.BootTLSCert != "" {
		cert, err := tls.LoadX509KeyPair(s.cfg.BootTLSCert, s.cfg.BootTLSKey)
		if err != nil {
			return cert, fmt.Errorf("--boot-tls-cert and --boot-tls-key: %w", err)
		}
		return cert, nil
	}
	advertised, err := url.Parse(s.cfg.Provisioner.BootURL)
	if err != nil {
		return tls.Certificate{}, err
	}
	dir, host := s.cfg.Provisioner.DataDir, advertised.Hostname()
	certFile, keyFile := filepath.Join(dir, "boot-cert.pem"), filepath.Join(dir, "boot-key.pem")
	if cert, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil && cert.Leaf.VerifyHostname(host) == nil {
		return cert, nil
	}
	if err := makeCertificate(certFile, keyFile, []string{host}); err != nil {
		return tls.Certificate{}, fmt.Errorf("make the boot listener's certificate: %w", err)
	}
	s.log.Info("made a certificate for boot files over HTTPS", "file", certFile, "for", host)
	return tls.LoadX509KeyPair(certFile, keyFile)
}

// ownNames returns the names and addresses by which a client may reach this machine. Each of given is HOST or HOST:PORT.
func ownNames(given ...string) []string {
	hostname, _ := os.Hostname()
	names := []string{"localhost", hostname}
	for _, address := range given {
		if host, _, err := net.SplitHostPort(address); err == nil {
			address = host
		}
		names = append(names, address)
	}
	local, _ := net.InterfaceAddrs()
	for _, a := range local {
		if n, ok := a.(*net.IPNet); ok {
			names = append(names, n.IP.String())
		}
	}
	return names
}

func makeCertificate(certFile, keyFile string, names []string) error {
	unusable := func(name string) bool { return net.ParseIP(name) == nil && !dnsName.MatchString(name) }
	cert, err := certs.New("hostd", slices.DeleteFunc(names, unusable)...)
	if err != nil {
		return err
	}
	certPEM, keyPEM, err := certs.PEM(cert)
	if err != nil {
		return err
	}
	// The certificate is written last, so that a crash never leaves one without its key.
	if err := store.WriteSecretFile(keyFile, keyPEM); err != nil {
		return err
	}
	return store.WriteSecretFile(certFile, certPEM)
}
