// Package server is everything in hostd that listens: the REST API, the boot
// listener and the agent listener.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hostd-project/hostd/internal/store/etcd"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/web"
)

// Config is how to run a daemon. A listener with no address stays closed.
type Config struct {
	// Provisioner's BootURL and AgentURL are filled in from the listeners.
	Provisioner provisioner.Config
	// Boot serves boot files to BMCs and firmware, and Agent talks to agents.
	Boot, Agent Endpoint
	// API serves the REST API over TCP, with TLS and tokens. Its Advertise goes
	// into a self-made certificate.
	API Endpoint
	// TLSCert and TLSKey are the API's PEM files. Without them it makes its own.
	TLSCert, TLSKey string
	// ImageCA is a PEM file of authorities to trust for images, besides the system's.
	ImageCA string
	// MetricsListen is a HOST:PORT for metrics and readiness, with no TLS or token.
	MetricsListen string
	// DHCP serves DHCP and TFTP to machines that boot from the network.
	DHCP DHCP
	// Etcd, if it has endpoints, holds the store, which several daemons then share.
	Etcd etcd.Config
}

// Endpoint is a TCP listener.
type Endpoint struct {
	// Listen is HOST:PORT.
	Listen string
	// Advertise is HOST or HOST:PORT as its clients reach it, if that differs.
	Advertise string
}

// Server is a running daemon.
type Server struct {
	cfg  Config
	cert atomic.Pointer[tls.Certificate]
	// office is nil while another daemon leads, and member without etcd.
	office  atomic.Pointer[office]
	member  *member
	log     *slog.Logger
	socket  string
	tcp     string
	servers []*http.Server
	failed  chan error
	// ctx ends the requests that would otherwise wait for minutes.
	ctx  context.Context
	stop context.CancelFunc
}

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	drainTimeout  = time.Second
)

// Start opens the store and the listeners, and returns once they answer.
func Start(cfg Config) (_ *Server, err error) {
	s := &Server{
		log:    cmp.Or(cfg.Provisioner.Log, slog.New(slog.DiscardHandler)),
		cfg:    cfg,
		socket: socketPath(cfg.Provisioner.DataDir),
		failed: make(chan error, 1),
	}
	if err := cfg.ValidateDHCP(); err != nil {
		return nil, err
	}
	if cfg.ImageCA != "" {
		if cfg.Provisioner.Images.Roots, err = imageRoots(cfg.ImageCA); err != nil {
			return nil, err
		}
	}
	cfg.Provisioner.ServesLoaders = cfg.DHCP.Enabled()
	var opened []net.Listener
	defer func() {
		if err != nil {
			for _, l := range opened {
				_ = l.Close()
			}
		}
		// A second daemon with the same settings meets the first one's ports before its lock.
		if errors.Is(err, syscall.EADDRINUSE) && answers(s.socket) {
			err = fmt.Errorf("%w: another hostd is running on this data folder; stop it first", err)
		}
	}()
	open := func(name string, e Endpoint, scheme string) (net.Listener, string, error) {
		if e.Listen == "" {
			return nil, "", nil
		}
		l, err := net.Listen("tcp", e.Listen)
		if err != nil {
			return nil, "", fmt.Errorf("--%s-listen: %w", name, err)
		}
		opened = append(opened, l)
		urls, err := advertisedURLs(scheme, e.Advertise, l.Addr().(*net.TCPAddr))
		if err != nil {
			return nil, "", fmt.Errorf("--%s-advertise: %w", name, err)
		}
		s.log.Info("listening", "for", name, "address", l.Addr().String(), "advertised", strings.ReplaceAll(urls, scheme, ""))
		return l, urls, nil
	}
	var boot, agent net.Listener
	if boot, cfg.Provisioner.BootURL, err = open("boot", cfg.Boot, "http://"); err != nil {
		return nil, err
	}
	if agent, cfg.Provisioner.AgentURL, err = open("agent", cfg.Agent, "https://"); err != nil {
		return nil, err
	}
	var tcp net.Listener
	if cfg.API.Listen != "" {
		if tcp, err = net.Listen("tcp", cfg.API.Listen); err != nil {
			return nil, fmt.Errorf("--listen: %w", err)
		}
		opened = append(opened, tcp)
	}
	s.cfg = cfg
	s.ctx, s.stop = context.WithCancel(context.Background())
	if err := s.openStore(tcp); err != nil {
		s.stop()
		return nil, err
	}
	if err := s.listen(cfg, boot, agent, tcp); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		_ = conn.Close() // nothing was sent
	}
	return err == nil
}

func (s *Server) listen(cfg Config, boot, agent, tcp net.Listener) error {
	if tcp != nil {
		cert, err := apiCertificate(cfg)
		if err != nil {
			return err
		}
		s.cert.Store(&cert)
		config := &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.cert.Load(), nil },
			MinVersion:     tls.VersionTLS12,
		}
		if s.member != nil {
			config.GetConfigForClient = s.member.apiTLS
		}
		s.tcp = "https://" + tcp.Addr().String()
		s.serve(tls.NewListener(tcp, config), web.Before(s.handler(doorAPI)), apiHeaderBytes)
		s.log.Info("listening", "for", "api", "address", tcp.Addr().String(), "fingerprint", fingerprint(cert))
	}
	if boot != nil {
		s.serve(netutil.LimitListener(boot, maxBootConnections), s.handler(doorBoot), machineHeaderBytes)
	}
	if agent != nil {
		config, err := s.agentConfig()
		if err != nil {
			return err
		}
		s.serve(tls.NewListener(batchingListener{netutil.LimitListener(agent, maxAgentConnections)}, config), s.handler(doorAgent), machineHeaderBytes)
	}
	if cfg.MetricsListen != "" {
		l, err := net.Listen("tcp", cfg.MetricsListen)
		if err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
		s.serve(l, s.handler(doorMonitoring), machineHeaderBytes)
		s.log.Info("listening", "for", "metrics", "address", l.Addr().String())
	}
	// Only now, with the store's lock held, is a socket that is there known to be stale.
	socket, err := listenUnix(s.socket)
	if err != nil {
		return err
	}
	s.serve(socket, web.Before(s.handler(doorSocket)), apiHeaderBytes)
	if s.member != nil {
		s.member.start()
	}
	s.log.Info("ready", "api", s.URL())
	return nil
}

func (s *Server) serve(l net.Listener, handler http.Handler, headerBytes int) {
	server := &http.Server{
		Handler:           withDeadlines(handler),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    headerBytes,
		ConnContext:       rememberConn,
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug), // mostly handshakes that a client gave up
	}
	s.servers = append(s.servers, server)
	go func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.fail(fmt.Errorf("the listener on %s has failed: %w", l.Addr(), err))
		}
	}()
}

// URL is the API's Unix socket, as clients spell it.
func (s *Server) URL() string { return "unix://" + s.socket }

// TCPURL is the API's TCP listener, or "" if it has none.
func (s *Server) TCPURL() string { return s.tcp }

// Failed delivers the error of a listener that has stopped by itself, or why the daemon cannot share its etcd.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops the daemon. Work resumes at the next start.
func (s *Server) Close() error {
	s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	var drained sync.WaitGroup
	for _, server := range s.servers {
		drained.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close()
			}
		})
	}
	drained.Wait()
	if s.member != nil {
		return s.member.close()
	}
	return s.office.Load().close()
}
