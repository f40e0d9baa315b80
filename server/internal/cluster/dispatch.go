package cluster

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/server/internal/monitor"
	"github.com/hostd-project/hostd/server/internal/problem"
)

// Listener names one of the daemon's HTTP listeners. The names are sent between daemons.
type Listener string

// The listeners.
const (
	API        Listener = "api"
	Socket     Listener = "socket"
	Boot       Listener = "boot"
	Agent      Listener = "agent"
	Ready      Listener = "ready"
	Monitoring Listener = "monitoring"
)

const ironicPrefix = "ironic/"

// Ironic names the listener of Ironic's API. Its settings are part of the name, so that a leader with others does
// not serve a follower's requests. It could take them with no login, or for another namespace.
func Ironic(scope api.Scope, noAuth bool) Listener {
	return Listener(fmt.Sprintf("%s%s/%s/%t", ironicPrefix, scope.Tenant, scope.Namespace, noAuth))
}

const (
	// leaderPath succeeds only on the leader. A tool such as keepalived can poll it to move a floating address.
	leaderPath = "/leaderz"
	// peerName is the TLS server name that marks a forwarded request.
	peerName = "peer.hostd.invalid"
	// A forwarded request that did not arrive on the API listener names its listener in
	// listenerHeader. peerHeader proves that a daemon, and not a client, wrote that.
	listenerHeader = "Hostd-Door" // daemons of older versions expect this spelling
	peerHeader     = "Hostd-Peer"
	// clientHeader has the address that such a request came from, which a phone-home reports.
	clientHeader = "Hostd-Client"
)

// forwardable reports whether a follower passes the listener's requests to the leader. An agent is
// known by its TLS key, which cannot be passed on, so it is refused and tries its next server.
func (l Listener) forwardable() bool { return l == API || l == Monitoring || l.named() }

// named reports whether the follower then has to name the listener to the leader.
func (l Listener) named() bool {
	return l == Socket || l == Boot || l == Ready || strings.HasPrefix(string(l), ironicPrefix)
}

var (
	errNoLeader  = api.Errorf(api.CodeUnavailable, "no daemon leads now, so nothing was done; try again, and if this lasts, check that etcd has a quorum")
	errNotLeader = api.Errorf(api.CodeUnavailable, "this daemon does not lead now, so nothing was done; try again")
)

// Handler serves a listener, whether this daemon leads or follows.
func (n *Node) Handler(on Listener) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { n.serve(on, w, r) })
}

// serve answers a request, or has the leader answer it.
func (n *Node) serve(on Listener, w http.ResponseWriter, r *http.Request) {
	led, leader := n.leading(), n.leader.Load()
	forwarded := on == API && r.TLS.ServerName == peerName
	var path string
	if (on == API || on == Socket || on == Monitoring) && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		path = r.URL.Path
	}
	switch {
	case led != nil && path == leaderPath, led == nil && path == monitor.HealthPath:
		monitor.WriteHealthy(w, r)
	case led != nil:
		n.serveAsLeader(led, on, forwarded, w, r)
	case forwarded, !on.forwardable(), path == leaderPath:
		problem.Write(w, errNotLeader)
	case path == monitor.MetricsPath && on != API:
		n.daemon.Metrics.ServeHTTP(w, r)
	case on == Monitoring && path != monitor.ReadyPath:
		http.NotFound(w, r)
	case leader == nil:
		problem.Write(w, errNoLeader)
	case path == monitor.MetricsPath: // a follower serves its own metrics, but only the leader can check the token
		if err := leader.probe(r.Context(), monitor.MetricsPath, http.Header{"Authorization": r.Header["Authorization"]}); err != nil {
			problem.Write(w, err)
			return
		}
		n.daemon.Metrics.ServeHTTP(w, r)
	default:
		header := n.peerHeaders(leader, on)
		if header != nil {
			header.Set(clientHeader, r.RemoteAddr)
		}
		leader.forward(header, w, r)
	}
}

// serveAsLeader serves a forwarded request as if it had come in on the listener that the follower names. The
// socket makes its client an administrator, so the follower must prove that it has the sealing key.
func (n *Node) serveAsLeader(led *leadership, on Listener, forwarded bool, w http.ResponseWriter, r *http.Request) {
	if from := Listener(r.Header.Get(listenerHeader)); forwarded && from != "" {
		want := n.standby.PeerCredential(n.self.Fingerprint).Reveal()
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(peerHeader)), []byte(want)) != 1 || !from.named() {
			problem.Write(w, api.Errorf(api.CodeUnauthenticated, "the daemon that passed this on does not have the leader's sealing key"))
			return
		}
		on, r.RemoteAddr = from, r.Header.Get(clientHeader)
	}
	if handler := led.Handler(on); handler != nil {
		serveUntil(led.ctx, handler, w, r)
	} else {
		problem.Write(w, api.Errorf(api.CodeUnavailable, "the leading daemon does not serve Ironic's API with this one's --ironic-namespace and --ironic-auth"))
	}
}

// peerHeaders returns what the leader needs to treat a request as this daemon would have.
func (n *Node) peerHeaders(leader *leaderConn, on Listener) http.Header {
	if !on.named() {
		return nil
	}
	return http.Header{listenerHeader: {string(on)}, peerHeader: {n.standby.PeerCredential(leader.Fingerprint).Reveal()}}
}
