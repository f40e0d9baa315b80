package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"

	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/netboot"
)

// door is a way into the daemon.
type door string

const (
	doorAPI        door = "api"
	doorSocket     door = "socket"
	doorBoot       door = "boot"
	doorAgent      door = "agent"
	doorMonitoring door = "monitoring"
)

// office is all that is served from one provisioner. A daemon has one for its
// whole life, or with etcd one for each term that it leads.
type office struct {
	p        *provisioner.Provisioner
	handlers map[door]http.Handler
	udp      []net.PacketConn
	// valid fails once another daemon may lead.
	valid func() error
	ctx   context.Context
	stop  context.CancelFunc
}

// openStore takes the data folder. With etcd, it does not wait to lead.
func (s *Server) openStore(api net.Listener) (err error) {
	if len(s.cfg.Etcd.Endpoints) > 0 {
		if s.member, err = s.newMember(api); err == nil {
			s.member.ownMetrics = s.metricsHandler()
		}
		return err
	}
	p, err := provisioner.Open(s.cfg.Provisioner)
	if err != nil {
		return err
	}
	o, err := s.openOffice(p, func() error { return nil })
	s.office.Store(o)
	return err
}

func (s *Server) agentConfig() (*tls.Config, error) {
	if s.member != nil {
		return s.member.agentTLS(), nil
	}
	return agentTLS(s.office.Load().p.Boots().TLSKey())
}

// openOffice starts DHCP too. It closes p if it fails.
func (s *Server) openOffice(p *provisioner.Provisioner, valid func() error) (*office, error) {
	o := &office{p: p, valid: valid}
	o.ctx, o.stop = context.WithCancel(s.ctx)
	metrics := s.metricsHandler(p.Metrics()...)
	rest, service := newAPI(p, s.log, metrics), netboot.New(p.Boots(), s.cfg.Provisioner.BootURL, s.log)
	o.handlers = map[door]http.Handler{
		doorAPI: byToken(p, rest), doorSocket: asAdmin(rest), doorMonitoring: monitoringHandler(p, metrics),
		doorBoot: bootHandler(p.Boots(), service, s.log), doorAgent: agentHandler(p.Boots()),
	}
	if err := s.listenUDP(o, service); err != nil {
		return nil, errors.Join(err, o.close())
	}
	return o, nil
}

func (o *office) close() error {
	o.stop()
	for _, conn := range o.udp {
		_ = conn.Close() // TFTP may have closed its own
	}
	return o.p.Close()
}

// leading returns the office, unless this daemon follows.
func (s *Server) leading() *office {
	if o := s.office.Load(); o != nil && o.valid() == nil {
		return o
	}
	return nil
}

// handler serves a listener.
func (s *Server) handler(d door) http.Handler {
	if s.member == nil {
		return s.office.Load().handlers[d]
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.member.serve(d, w, r) })
}

// within returns r with a context that also ends with ctx, and what to call when r is answered.
func within(ctx context.Context, r *http.Request) (*http.Request, func()) {
	both, cancel := context.WithCancel(r.Context())
	release := context.AfterFunc(ctx, cancel)
	return r.WithContext(both), func() {
		release()
		cancel()
	}
}

// fail reports what the daemon cannot go on with.
func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}
