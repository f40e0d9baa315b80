package server

import (
	"crypto/subtle"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

const (
	// leaderPath succeeds only on the leader, for whatever moves a floating address.
	leaderPath = "/leaderz"
	// peerName is the TLS server name that marks a forwarded request.
	peerName = "peer.hostd.invalid"
	// A request that came in by another door than the API's names it, and proves that a daemon says so.
	doorHeader = "Hostd-Door"
	peerHeader = "Hostd-Peer"
)

var (
	errNoLeader  = api.Errorf(api.CodeUnavailable, "no daemon leads now, so nothing was done; try again, and if this lasts, check that etcd has a quorum")
	errNotLeader = api.Errorf(api.CodeUnavailable, "this daemon does not lead now, so nothing was done; try again")
)

// serve answers a request, or has the leader answer it.
func (m *member) serve(d door, w http.ResponseWriter, r *http.Request) {
	o, leader := m.leading(), m.leader.Load()
	forwarded := d == doorAPI && r.TLS.ServerName == peerName
	var path string
	if d != doorBoot && d != doorAgent && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		path = r.URL.Path
	}
	switch {
	case o != nil && path == leaderPath, o == nil && path == healthPath:
		writeHealthy(w, r)
	case o != nil:
		m.serveAsLeader(o, d, forwarded, w, r)
	case forwarded, d == doorAgent, path == leaderPath:
		// An agent is known by its TLS key, which cannot be passed on. It tries its next server.
		writeProblem(w, errNotLeader)
	case path == metricsPath && d != doorAPI:
		m.ownMetrics.ServeHTTP(w, r)
	case d == doorMonitoring && path != readyPath:
		http.NotFound(w, r)
	case leader == nil:
		writeProblem(w, errNoLeader)
	case path == metricsPath: // only the leader can judge the token
		if err := leader.ask(r.Context(), metricsPath, http.Header{"Authorization": r.Header["Authorization"]}); err != nil {
			writeProblem(w, err)
			return
		}
		m.ownMetrics.ServeHTTP(w, r)
	default:
		leader.forward(m.doorHeaders(leader, d), w, r)
	}
}

func (m *member) serveAsLeader(o *office, d door, forwarded bool, w http.ResponseWriter, r *http.Request) {
	if from := door(r.Header.Get(doorHeader)); forwarded && from != "" {
		want := m.standby.PeerCredential(m.self.Fingerprint).Reveal()
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(peerHeader)), []byte(want)) != 1 || from != doorSocket && from != doorBoot {
			writeProblem(w, api.Errorf(api.CodeUnauthenticated, "the daemon that passed this on does not have the leader's sealing key"))
			return
		}
		d = from
	}
	r, done := within(o.ctx, r)
	defer done()
	o.handlers[d].ServeHTTP(w, r)
}

// doorHeaders returns what the leader needs to treat a request as this daemon would have.
func (m *member) doorHeaders(leader *link, d door) http.Header {
	if d != doorSocket && d != doorBoot {
		return nil
	}
	return http.Header{doorHeader: {string(d)}, peerHeader: {m.standby.PeerCredential(leader.Fingerprint).Reveal()}}
}
