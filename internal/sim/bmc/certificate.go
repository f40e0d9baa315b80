package bmc

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"net"
	"time"
)

// NewCertificate makes a self-signed certificate for loopback, as a BMC does at the factory.
func NewCertificate() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "hostsim BMC"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}

// Certificate returns the BMC's certificate, or nil if it serves plain HTTP.
func (b *BMC) Certificate() *tls.Certificate {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.certificate
}

// Fingerprint returns "sha256:HEX" of the certificate, or "" without one.
func (b *BMC) Fingerprint() string {
	cert := b.Certificate()
	if cert == nil {
		return ""
	}
	sum := sha256.Sum256(cert.Certificate[0])
	return "sha256:" + hex.EncodeToString(sum[:])
}

// ChangeCertificate gives the BMC a new certificate and cuts its connections.
func (b *BMC) ChangeCertificate() error {
	if b.Certificate() == nil {
		return errors.New("the BMC serves plain HTTP, so it has no certificate to change")
	}
	cert, err := NewCertificate()
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.certificate = cert
	b.cutConnections()
	return nil
}
