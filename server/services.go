package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/cluster"
	"github.com/hostd-project/hostd/server/internal/dhcp"
	"github.com/hostd-project/hostd/server/internal/machine"
	"github.com/hostd-project/hostd/server/internal/monitor"
	"github.com/hostd-project/hostd/server/internal/netboot"
	"github.com/hostd-project/hostd/server/internal/rest"
)

// services is all that is served from one provisioner. A single daemon has one
// for its whole life. With etcd, a daemon has one for each term that it leads.
type services struct {
	p        *provisioner.Provisioner
	handlers map[cluster.Listener]http.Handler
	udp      []net.PacketConn
	stop     context.CancelFunc
}

// openStore takes the data folder. With etcd, it does not wait to lead.
func (s *Server) openStore(tcp net.Listener) (err error) {
	if len(s.cfg.Etcd.Endpoints) > 0 {
		if tcp == nil {
			return errors.New("--etcd-endpoints needs --listen, where the other daemons reach this one")
		}
		daemon := cluster.Daemon{Provisioner: s.cfg.Provisioner, Open: s.openServices, Metrics: s.metrics(), Fail: s.fail}
		if daemon.Address, err = advertised(s.cfg.API.Advertise, tcp.Addr().(*net.TCPAddr), net.InterfaceAddrs); err != nil {
			return fmt.Errorf("--advertise: %w", err)
		}
		s.node, err = cluster.Open(s.ctx, s.cfg.Etcd, daemon, s.log)
		s.services, s.agentKey = s.node, s.node.AgentKey
		return err
	}
	p, err := provisioner.Open(s.cfg.Provisioner)
	if err != nil {
		return err
	}
	s.agentKey = p.Boots().TLSKey
	s.services, err = s.openServices(p)
	return err
}

// openServices builds the handlers and starts DHCP and TFTP. It closes p if it fails.
func (s *Server) openServices(p *provisioner.Provisioner) (cluster.Services, error) {
	metrics := s.metrics(p.Metrics()...)
	api, loaders := rest.New(p, s.log, metrics), netboot.New(p.Boots(), s.cfg.Provisioner.BootURL, s.log)
	ctx, stop := context.WithCancel(s.ctx)
	running := &services{p: p, stop: stop, handlers: map[cluster.Listener]http.Handler{
		cluster.API:        access.ByToken(p, s.cfg.Provisioner.TenantImageURLs, api),
		cluster.Socket:     access.AsAdmin(api),
		cluster.Monitoring: monitor.Handler(p, metrics),
		cluster.Boot:       machine.BootHandler(p.Boots(), loaders, s.log),
		cluster.Agent:      machine.AgentHandler(p.Boots()),
	}}
	if s.cfg.Ironic.Listen != "" {
		running.handlers[s.cfg.Ironic.listener()] = s.ironicHandler(p)
	}
	running.handlers[cluster.Ready] = machine.WithPhoneHome(p.Boots(), s.log, http.NotFoundHandler())
	if s.cfg.Ready.Listen == "" {
		running.handlers[cluster.Boot] = machine.WithPhoneHome(p.Boots(), s.log, running.handlers[cluster.Boot])
	}
	if err := s.listenUDP(ctx, running, loaders); err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return running, nil
}

func (s *services) Handler(on cluster.Listener) http.Handler { return s.handlers[on] }

func (s *services) Ready(ctx context.Context) error { return s.p.Ready(ctx) }

func (s *services) Close() error {
	s.stop()
	for _, conn := range s.udp {
		_ = conn.Close() // TFTP may have closed its own
	}
	return s.p.Close()
}

// listenUDP serves DHCP and TFTP until the services close.
func (s *Server) listenUDP(ctx context.Context, running *services, service *netboot.Service) (err error) {
	cfg := s.cfg
	if !cfg.DHCP.Enabled() {
		return nil
	}
	var server *dhcp.Server
	if cfg.DHCP.Mode != dhcp.TFTP {
		if server, err = dhcp.New(cfg.DHCP, service, running.p.Boots(), s.log); err != nil {
			return err
		}
	}
	start := func(what string, conn net.PacketConn, serve func(context.Context, net.PacketConn) error) {
		running.udp = append(running.udp, conn)
		go func() {
			if err := serve(ctx, conn); err != nil && !errors.Is(err, net.ErrClosed) {
				s.fail(fmt.Errorf("the listener %s has failed: %w", what, err))
			}
		}()
	}
	for _, port := range cfg.UDPPorts() {
		conn, err := dhcp.Listen(cfg.DHCP, port)
		if err != nil {
			return err
		}
		start(fmt.Sprint("on UDP port ", port), conn, func(ctx context.Context, conn net.PacketConn) error {
			if port == netboot.TFTPPort {
				return service.ServeTFTP(ctx, conn)
			}
			return server.Serve(ctx, conn, dhcp.Port(port))
		})
	}
	if cfg.DHCP.RouterAdvertisements {
		conn, err := dhcp.ListenForSolicitations(cfg.DHCP.Interface)
		if err != nil {
			return err
		}
		start("for router solicitations", conn, server.Advertise)
	}
	s.log.Info("listening", "for", "dhcp", "mode", cfg.DHCP.Mode, "interface", cfg.DHCP.Interface, "ports", cfg.UDPPorts())
	return nil
}
