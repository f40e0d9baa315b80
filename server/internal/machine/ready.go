package machine

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"
	"golang.org/x/crypto/ssh"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

const (
	maxPhoneHomeBytes = 32 << 10
	// maxKeyBytes has room for an RSA key of 16,384 bits.
	maxKeyBytes = 4 << 10
)

// WithPhoneHome serves the calls of cloud-init's phone_home module, and passes all else to next.
func WithPhoneHome(boots provisioner.Boots, log *slog.Logger, next http.Handler) http.Handler {
	router := chi.NewRouter()
	router.NotFound(next.ServeHTTP)
	router.Post("/phone-home/{deployment}/{secret}", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxPhoneHomeBytes)
		if r.ParseForm() != nil {
			http.Error(w, "the body must be a form of at most 32 KiB", http.StatusBadRequest)
			return
		}
		var address string
		if from, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && !from.Addr().IsLinkLocalUnicast() {
			address = from.Addr().Unmap().String()
		}
		err := boots.PhoneHome(r.Context(), chi.URLParam(r, "deployment"), chi.URLParam(r, "secret"), address, hostKeys(r.PostForm))
		switch {
		case err == nil:
		case api.HasCode(err, api.CodeUnauthenticated), api.HasCode(err, api.CodeGone):
			http.NotFound(w, r)
		default:
			log.Warn("cannot take a phone-home now", "client", r.RemoteAddr, "error", err)
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	})
	return router
}

// hostKeys returns the well-formed keys of a form, written afresh, so that no text of the sender's is kept.
func hostKeys(form url.Values) (keys []string) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		text := form.Get("pub_key_" + kind)
		if len(text) > maxKeyBytes {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
		if _, isCertificate := key.(*ssh.Certificate); err == nil && !isCertificate && strings.Contains(key.Type(), kind) {
			keys = append(keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
		}
	}
	return keys
}
