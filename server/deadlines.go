package server

import (
	"net/http"
	"time"
)

// stallTimeout is how long a client may take to send a body, or to accept each
// part of a reply. A reply as a whole has no limit: images and watches are long.
const stallTimeout = time.Minute

func withDeadlines(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(stallTimeout))
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(&pacedWriter{w, control}, r)
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // for what is still buffered
	})
}

type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout))
	return w.ResponseWriter.Write(p)
}

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
