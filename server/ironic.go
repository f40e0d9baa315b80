package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/cluster"
	"github.com/hostd-project/hostd/server/internal/ironic"
)

// Ironic is how to serve Ironic's API.
type Ironic struct {
	// Listen is HOST:PORT. It has TLS with the API's certificate, and takes a token as the password of a basic login.
	Listen string
	// Scope is the namespace whose hosts are the nodes. The default is default/default.
	Scope api.Scope
	// NoAuth serves plain HTTP, and treats every client as an administrator. Listen must then be on loopback.
	NoAuth bool
}

// IronicURL is where Ironic's API is served, or "".
func (s *Server) IronicURL() string { return s.ironic }

func (s *Server) listenIronic() error {
	cfg := s.cfg.Ironic
	if cfg.Listen == "" {
		return nil
	}
	l, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("--ironic-listen: %w", err)
	}
	s.ironic = "http://" + l.Addr().String()
	if !cfg.NoAuth {
		var secure *tls.Config
		secure, _, err = s.apiTLS()
		s.ironic, l = "https://"+l.Addr().String(), tls.NewListener(l, secure)
	} else if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		err = errors.New("--ironic-auth none needs an --ironic-listen on loopback, such as 127.0.0.1:6385")
	}
	if err != nil {
		return errors.Join(err, l.Close())
	}
	s.serve(l, s.services.Handler(cluster.Ironic), apiHeaderBytes)
	s.log.Info("listening", "for", "ironic", "address", l.Addr().String())
	return nil
}

func (s *Server) ironicHandler(p *provisioner.Provisioner) http.Handler {
	cfg := s.cfg.Ironic
	if cfg.Listen == "" {
		return http.NotFoundHandler()
	}
	identify := func(r *http.Request) (access.Caller, error) {
		_, token, _ := r.BasicAuth()
		return access.Identify(p, s.cfg.Provisioner.TenantImageURLs, api.Secret(token))
	}
	if cfg.NoAuth {
		identify = localClient
	}
	return ironic.New(ironic.Config{Provisioner: p, Scope: cmp.Or(cfg.Scope, api.Scope{Tenant: api.Default, Namespace: api.Default}), Identify: identify})
}

// localClient refuses a request that names another host, which a web page could send by making its own name lead to loopback.
func localClient(r *http.Request) (access.Caller, error) {
	host := (&url.URL{Host: r.Host}).Hostname()
	if address, _ := netip.ParseAddr(host); host != "localhost" && !address.IsLoopback() {
		return access.Caller{}, api.Errorf(api.CodeForbidden, "with --ironic-auth none, the URL must name localhost or a loopback address")
	}
	return access.Admin("ironic-loopback"), nil
}
