package machine

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/problem"
)

// AgentTLS needs no certificate authority, because each end knows the other by its key. key may return
// nil at first: with etcd, it comes from the sealing key, which the first leader may have yet to make.
func AgentTLS(key func() ed25519.PrivateKey) *tls.Config {
	build := sync.OnceValues(func() (*tls.Config, error) {
		cert, err := certs.ForKey(key(), "hostd")
		return &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS13}, err
	})
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if key() == nil {
			return nil, errors.New("there is no sealing key yet")
		}
		return build()
	}}
}

// AgentHandler serves the agent's protocol. Its listener must use AgentTLS.
func AgentHandler(boots provisioner.Boots) http.Handler {
	handle := func(serve func(*provisioner.Agent, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			agent, err := boots.Agent(r.Context(), access.Bearer(r), agentapi.Pin(r.TLS.PeerCertificates[0]))
			if err == nil {
				err = serve(agent, w, r)
			}
			if err != nil {
				problem.Write(w, err)
			}
		}
	}
	router := chi.NewRouter()
	router.Post(agentapi.PathNext, handle(func(agent *provisioner.Agent, w http.ResponseWriter, r *http.Request) error {
		poll, err := readMessage[agentapi.Poll](w, r, agentapi.MaxMessageBytes)
		if err != nil {
			return err
		}
		orders, err := agent.Next(r.Context(), poll)
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(orders) // an agent that misses them polls again
		}
		return err
	}))
	router.Post(agentapi.PathReport, handle(func(agent *provisioner.Agent, w http.ResponseWriter, r *http.Request) error {
		report, err := readMessage[agentapi.Report](w, r, agentapi.MaxMessageBytes)
		if err != nil {
			return err
		}
		if err = agent.Report(r.Context(), report); err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	}))
	router.Get(agentapi.PathImage, handle(func(agent *provisioner.Agent, w http.ResponseWriter, r *http.Request) error {
		image, err := agent.Image(r.Context(), r.URL.Query().Get("job"))
		if err != nil {
			return err
		}
		defer image.Close()
		serveFile(batched(w, r), r, image)
		return nil
	}))
	router.Post(agentapi.PathKexec, func(w http.ResponseWriter, r *http.Request) {
		// The message is read before its sender is checked, so it has a small limit of its own.
		loaded, err := readMessage[agentapi.Loaded](w, r, agentapi.MaxLoadedBytes)
		if err == nil {
			err = boots.Kexec(r.Context(), access.Bearer(r), loaded)
		}
		if err != nil {
			problem.Write(w, err)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	router.Get(agentapi.PathDraft, handle(func(agent *provisioner.Agent, w http.ResponseWriter, r *http.Request) error {
		draft, err := agent.Draft(r.Context(), r.URL.Query().Get("job"), r.URL.Query().Get("draft"))
		if err == nil {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = io.Copy(batched(w, r), draft) // the agent gets whatever is missing from the finished image
		}
		return err
	}))
	return router
}

func readMessage[T any](w http.ResponseWriter, r *http.Request, limit int64) (message T, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&message); err != nil {
		return message, api.Errorf(api.CodeInvalid, "the message is not JSON of up to %d bytes", limit)
	}
	return message, nil
}
