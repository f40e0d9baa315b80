package server

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/internal/store/etcd"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	// loadTimeout bounds the check of the key at the start of a term.
	loadTimeout = 30 * time.Second
	// termPause lets another daemon try, after a term that could not start.
	termPause = time.Second
)

// member is a daemon's part in a group that shares an etcd.
type member struct {
	*Server
	standby *provisioner.Standby
	cluster *etcd.Cluster
	self    card
	// peerTLS is what other daemons meet on the API listener. Its certificate
	// lasts as long as the process, so a reload of the API's does not disturb them.
	peerTLS *tls.Config
	// leader is nil unless another daemon leads.
	leader atomic.Pointer[link]
	// ownMetrics is the page of a follower.
	ownMetrics http.Handler
	running    sync.WaitGroup
}

// card is what a leader tells the others through etcd.
type card struct {
	Address     string `json:"address"`
	Fingerprint string `json:"fingerprint"`
	BootURL     string `json:"bootURL"`
	AgentURL    string `json:"agentURL"`
}

func (s *Server) newMember(api net.Listener) (_ *member, err error) {
	if api == nil {
		return nil, errors.New("--etcd-endpoints needs --listen, where the other daemons reach this one")
	}
	m := &member{Server: s, self: card{BootURL: s.cfg.Provisioner.BootURL, AgentURL: s.cfg.Provisioner.AgentURL}}
	if m.self.Address, err = advertised(s.cfg.API.Advertise, api.Addr().(*net.TCPAddr), net.InterfaceAddrs); err != nil {
		return nil, fmt.Errorf("--advertise: %w", err)
	}
	_, key, _ := ed25519.GenerateKey(nil) // the system's randomness never fails
	if m.peerTLS, err = agentTLS(key); err != nil {
		return nil, err
	}
	m.peerTLS.ClientAuth, m.self.Fingerprint = tls.NoClientCert, fingerprint(m.peerTLS.Certificates[0])
	if m.standby, err = provisioner.OpenStandby(s.cfg.Provisioner); err != nil {
		return nil, err
	}
	config := s.cfg.Etcd
	config.Log = s.log
	if m.cluster, err = etcd.Connect(config); err != nil {
		return nil, errors.Join(err, m.standby.Close())
	}
	return m, nil
}

// start is called once the listeners answer.
func (m *member) start() {
	m.running.Go(m.follow)
	m.running.Go(func() {
		if err := m.campaign(); m.ctx.Err() == nil {
			m.fail(err)
		}
	})
}

func (m *member) campaign() error {
	self, _ := json.Marshal(m.self) // it holds only strings
	for m.ctx.Err() == nil {
		term, err := m.cluster.Campaign(m.ctx, self)
		if err != nil {
			return err
		}
		err = m.lead(term)
		term.Resign()
		if err != nil {
			return err
		}
	}
	return m.ctx.Err()
}

// lead serves one term. It returns only the errors that another term would meet too.
func (m *member) lead(term *etcd.Term) error {
	ctx, cancel := context.WithTimeout(m.ctx, loadTimeout)
	defer cancel()
	p, err := m.standby.Lead(ctx, term.Store(), term.Valid)
	if errors.Is(err, provisioner.ErrUnfit) {
		return err
	} else if err != nil {
		m.log.Error("cannot take over", "error", err)
		term.Resign()
		select {
		case <-time.After(termPause):
		case <-m.ctx.Done():
		}
		return nil
	}
	o, err := m.openOffice(p, term.Valid)
	if err != nil {
		return err
	}
	m.office.Store(o)
	m.log.Info("leading")
	select {
	case <-term.Done():
		m.log.Warn("no longer leading", "cause", term.Valid())
	case <-m.ctx.Done(): // the lease is kept while the BMCs are logged out of
	}
	m.office.Store(nil)
	if err := o.close(); err != nil {
		m.log.Warn("cannot end the term cleanly", "error", err)
	}
	m.log.Info("the term has ended")
	return nil
}

// close is called after the server's context has ended.
func (m *member) close() error {
	m.running.Wait()
	return errors.Join(m.cluster.Close(), m.standby.Close())
}

// agentTLS waits for the sealing key, which the first leader may have yet to make.
func (m *member) agentTLS() *tls.Config {
	config := sync.OnceValues(func() (*tls.Config, error) { return agentTLS(m.standby.AgentKey()) })
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if m.standby.AgentKey() == nil {
			return nil, errors.New("there is no sealing key yet")
		}
		return config()
	}}
}

// apiTLS is a tls.Config's GetConfigForClient.
func (m *member) apiTLS(hello *tls.ClientHelloInfo) (config *tls.Config, _ error) {
	if hello.ServerName == peerName {
		config = m.peerTLS
	}
	return config, nil
}
