package etcd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"strings"
)

// DefaultPrefix starts every key, unless a Config names another.
const DefaultPrefix = "/hostd/"

const (
	maxEndpoints = 16
	maxPrefix    = 256
	maxPassword  = 4096
)

// Config says how to reach etcd.
type Config struct {
	// Endpoints are all http://HOST:PORT, or all https://HOST:PORT.
	Endpoints []string
	Prefix    string
	// CACert, Cert and Key name PEM files.
	CACert, Cert, Key  string
	Username, Password string
	// PasswordFile, if set, holds the password on one line.
	PasswordFile string
	Log          *slog.Logger
}

// Check finds the faults that need no file and no network.
func (cfg Config) Check() error {
	if len(cfg.Endpoints) == 0 || len(cfg.Endpoints) > maxEndpoints {
		return fmt.Errorf("etcd needs 1 to %d endpoints", maxEndpoints)
	}
	for i, endpoint := range cfg.Endpoints {
		// The error does not repeat the endpoint, which could hold a password.
		u, err := url.Parse(endpoint)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() == "" ||
			strings.TrimSuffix(endpoint, "/") != u.Scheme+"://"+u.Host {
			return fmt.Errorf("etcd's endpoint number %d is not http://HOST:PORT or https://HOST:PORT", i+1)
		}
		if (u.Scheme == "https") != cfg.secure() {
			return errors.New("etcd's endpoints must be all http or all https")
		}
	}
	switch {
	case len(cfg.Prefix) > maxPrefix:
		return fmt.Errorf("etcd's prefix can be at most %d bytes", maxPrefix)
	case (cfg.Cert == "") != (cfg.Key == ""):
		return errors.New("the certificate for etcd and its key go together")
	case !cfg.secure() && cfg.CACert+cfg.Cert != "":
		return errors.New("certificates for etcd need https endpoints")
	}
	return nil
}

func (cfg Config) secure() bool { return strings.HasPrefix(cfg.Endpoints[0], "https://") }

// prefix ends in a slash, so that /a and /ab share no keys.
func (cfg Config) prefix() string {
	return strings.TrimSuffix(cmp.Or(cfg.Prefix, DefaultPrefix), "/") + "/"
}

func (cfg Config) password() (string, error) {
	if cfg.PasswordFile == "" {
		return cfg.Password, nil
	}
	f, err := os.Open(cfg.PasswordFile)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxPassword+1))
	password := strings.TrimRight(string(text), "\r\n")
	if err == nil && (password == "" || len(text) > maxPassword) {
		err = fmt.Errorf("%s must hold 1 to %d bytes", cfg.PasswordFile, maxPassword)
	}
	return password, err
}

func (cfg Config) tls() (*tls.Config, error) {
	conf := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.CACert != "" {
		text, err := os.ReadFile(cfg.CACert)
		if err != nil {
			return nil, fmt.Errorf("etcd's authority: %w", err)
		}
		if conf.RootCAs = x509.NewCertPool(); !conf.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("etcd's authority: %s holds no PEM certificate", cfg.CACert)
		}
	}
	if cfg.Cert == "" {
		return conf, nil
	}
	// It is read for each connection, so a renewed one needs no restart.
	conf.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(cfg.Cert, cfg.Key)
		if err != nil {
			return nil, fmt.Errorf("the certificate %s for etcd: %w", cfg.Cert, err)
		}
		return &pair, nil
	}
	_, err := conf.GetClientCertificate(nil)
	return conf, err
}
