package server

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/hostd-project/hostd/server/internal/cluster"
	"github.com/hostd-project/hostd/server/internal/deadline"
	"github.com/hostd-project/hostd/server/internal/machine"
	"github.com/hostd-project/hostd/server/internal/web"
)

// Server is a running daemon.
type Server struct {
	cfg  Config
	cert atomic.Pointer[tls.Certificate]
	// node is nil without etcd. With etcd, services is the node too, which passes each
	// call to the services of the current term or, on a follower, to the leader.
	node     *cluster.Node
	services cluster.Services
	agentKey func() ed25519.PrivateKey
	log      *slog.Logger
	socket   string
	tcp      string
	ironic   string
	servers  []*http.Server
	failed   chan error
	// ctx ends when the daemon stops, which cancels long requests such as watches and agents' polls.
	ctx  context.Context
	stop context.CancelFunc
}

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	drainTimeout  = time.Second

	// These limit the memory that unauthenticated clients can make the daemon use. Further connections wait in
	// the kernel's backlog.
	maxBootConnections  = 2048
	maxAgentConnections = 8192
	machineHeaderBytes  = 4 << 10
	apiHeaderBytes      = 64 << 10
)

// Start opens the store and the listeners, and returns once they answer.
func Start(cfg Config) (_ *Server, err error) {
	s := &Server{
		log:    cmp.Or(cfg.Provisioner.Log, slog.New(slog.DiscardHandler)),
		socket: socketPath(cfg.Provisioner.DataDir),
		failed: make(chan error, 1),
	}
	if err := cmp.Or(cfg.ValidateDHCP(), cfg.Ironic.checkAddress()); err != nil {
		return nil, err
	}
	if cfg.ImageCA != "" {
		if cfg.Provisioner.Images.Roots, err = imageRoots(cfg.ImageCA); err != nil {
			return nil, err
		}
	}
	cfg.Provisioner.ServesLoaders = cfg.DHCP.Mode == DHCPProxy || cfg.DHCP.Mode == DHCPFull
	cfg.Provisioner.LeasesAddresses = cfg.DHCP.Mode == DHCPFull
	var opened []net.Listener
	defer func() {
		if err != nil {
			for _, l := range opened {
				_ = l.Close()
			}
		}
		// A second daemon with the same settings fails on the first one's ports before it reaches the lock on the
		// data folder, so "address in use" would hide the real cause.
		if errors.Is(err, syscall.EADDRINUSE) {
			if conn, dialErr := net.DialTimeout("unix", s.socket, time.Second); dialErr == nil {
				_ = conn.Close() // nothing was sent
				err = fmt.Errorf("%w: another hostd is running on this data folder; stop it first", err)
			}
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
	var boot, agent, ready net.Listener
	if boot, cfg.Provisioner.BootURL, err = open("boot", cfg.Boot, "http://"); err != nil {
		return nil, err
	}
	if agent, cfg.Provisioner.AgentURL, err = open("agent", cfg.Agent, "https://"); err != nil {
		return nil, err
	}
	if ready, cfg.Provisioner.ReadyURL, err = open("ready", cfg.Ready, "http://"); err != nil {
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
	if err := s.listen(boot, agent, ready, tcp); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// listenUnix opens the socket for its owner and group, who are administrators.
func listenUnix(path string) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("the socket's path, %s, has %d bytes and Linux allows %d; use a shorter --data-dir",
			path, len(path), maxSocketPath)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o660); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// listen starts serving the listeners that Start has bound, and opens the remaining ones.
func (s *Server) listen(boot, agent, ready, tcp net.Listener) error {
	if tcp != nil {
		secure, fingerprint, err := s.apiTLS()
		if err != nil {
			return err
		}
		if s.node != nil {
			secure.GetConfigForClient = s.node.PeerTLS
		}
		s.tcp = "https://" + tcp.Addr().String()
		s.serve(tls.NewListener(tcp, secure), web.Before(s.services.Handler(cluster.API)), apiHeaderBytes)
		s.log.Info("listening", "for", "api", "address", tcp.Addr().String(), "fingerprint", fingerprint)
	}
	if boot != nil {
		cert, err := s.bootCertificate()
		if err != nil {
			return err
		}
		secure := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
		s.serve(machine.EitherListener{Listener: netutil.LimitListener(boot, maxBootConnections), TLS: secure}, s.services.Handler(cluster.Boot), machineHeaderBytes)
	}
	if agent != nil {
		batching := machine.BatchingListener{Listener: netutil.LimitListener(agent, maxAgentConnections)}
		s.serve(tls.NewListener(batching, machine.AgentTLS(s.agentKey)), s.services.Handler(cluster.Agent), machineHeaderBytes)
	}
	if ready != nil {
		s.serve(netutil.LimitListener(ready, maxBootConnections), s.services.Handler(cluster.Ready), machineHeaderBytes)
	}
	if err := s.listenIronic(); err != nil {
		return err
	}
	if s.cfg.MetricsListen != "" {
		l, err := net.Listen("tcp", s.cfg.MetricsListen)
		if err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
		s.serve(l, s.services.Handler(cluster.Monitoring), machineHeaderBytes)
		s.log.Info("listening", "for", "metrics", "address", l.Addr().String())
	}
	// The store's lock is held by now, so an existing socket is left over from an earlier run and can be
	// replaced.
	socket, err := listenUnix(s.socket)
	if err != nil {
		return err
	}
	s.serve(socket, web.Before(s.services.Handler(cluster.Socket)), apiHeaderBytes)
	if s.node != nil {
		s.node.Start()
	}
	s.log.Info("ready", "api", s.URL())
	return nil
}

func (s *Server) serve(l net.Listener, handler http.Handler, headerBytes int) {
	server := &http.Server{
		Handler:           deadline.Handler(handler),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    headerBytes,
		ConnContext:       machine.RememberConn,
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

// URL returns the address of the API's Unix socket, as unix://PATH.
func (s *Server) URL() string { return "unix://" + s.socket }

// TCPURL is the API's TCP listener, or "" if it has none.
func (s *Server) TCPURL() string { return s.tcp }

// Failed delivers the error of a listener that has stopped by itself, or why the daemon cannot share its etcd.
func (s *Server) Failed() <-chan error { return s.failed }

// Ready returns nil if the daemon could store a change now, or follows and so has nothing to store.
func (s *Server) Ready(ctx context.Context) error { return s.services.Ready(ctx) }

// fail reports an error that the daemon cannot go on with. Only the first is kept.
func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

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
	return s.services.Close()
}
