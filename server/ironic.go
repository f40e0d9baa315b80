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
	// Scope is the namespace whose hosts are the nodes. An empty tenant or namespace means the one named default.
	Scope api.Scope
	// NoAuth serves plain HTTP, and treats every client as an administrator. Listen must then be on loopback.
	NoAuth bool
}

func (i Ironic) scope() api.Scope {
	return api.Scope{Tenant: cmp.Or(i.Scope.Tenant, api.Default), Namespace: cmp.Or(i.Scope.Namespace, api.Default)}
}

func (i Ironic) listener() cluster.Listener { return cluster.Ironic(i.scope(), i.NoAuth) }

// checkAddress takes no name but localhost, since another could lead elsewhere by the time that the port is opened.
func (i Ironic) checkAddress() error {
	if i.Listen != "" && i.NoAuth && !isLoopback(i.Listen) {
		return errors.New("--ironic-auth none needs an --ironic-listen on loopback, such as 127.0.0.1:6385")
	}
	return nil
}

// isLoopback takes HOST or HOST:PORT.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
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
		secure, _, err := s.apiTLS()
		if err != nil {
			return errors.Join(err, l.Close())
		}
		s.ironic, l = "https://"+l.Addr().String(), tls.NewListener(l, secure)
	}
	s.serve(l, s.services.Handler(cfg.listener()), apiHeaderBytes)
	s.log.Info("listening", "for", "ironic", "address", l.Addr().String(), "url", s.ironic)
	return nil
}

func (s *Server) ironicHandler(p *provisioner.Provisioner) http.Handler {
	cfg := s.cfg.Ironic
	identify := func(r *http.Request) (access.Caller, error) {
		_, token, _ := r.BasicAuth()
		if token == "" {
			return access.Caller{}, api.Errorf(api.CodeUnauthenticated, "log in by HTTP basic auth, with any username and a hostd token as the password")
		}
		return access.Identify(p, s.cfg.Provisioner.TenantImageURLs, api.Secret(token))
	}
	if cfg.NoAuth {
		identify = localClient
	}
	return ironic.New(ironic.Config{Provisioner: p, Scope: cfg.scope(), PlainHTTP: cfg.NoAuth, Identify: identify})
}

// localClient refuses a request that names another host, which a web page could send by making its own name lead to loopback.
func localClient(r *http.Request) (access.Caller, error) {
	if !isLoopback(r.Host) {
		return access.Caller{}, api.Errorf(api.CodeForbidden, "with --ironic-auth none, the URL must name localhost or a loopback address")
	}
	return access.Admin("ironic-loopback"), nil
}
