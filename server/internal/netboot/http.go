package netboot

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
)

const (
	loaderRoute = "/loader/"
	grubRoute   = "/grub/machine/"
)

// Route adds the loaders and their scripts to the boot listener.
func (s *Service) Route(router chi.Router) {
	get := func(pattern string, handler http.HandlerFunc) {
		router.Get(pattern, handler)
		router.Head(pattern, handler) // UEFI asks for the size first
	}
	get(loaderRoute+"*", s.serveLoader)
	get("/"+grubEntryPath, func(w http.ResponseWriter, _ *http.Request) { writeScript(w, grubEntry(s.address)) })
	router.Get("/ipxe/{mac}", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		s.serveScript(w, r, ipxe, [4]string{chi.URLParam(r, "mac"), query.Get("arch"), query.Get("uuid"), query.Get("serial")})
	})
	router.Get(grubRoute+"{machine}", func(w http.ResponseWriter, r *http.Request) {
		var fields [4]string
		copy(fields[:], strings.SplitN(strings.TrimPrefix(r.URL.Path, grubRoute), ",", len(fields)))
		s.serveScript(w, r, grub, fields)
	})
}

func (s *Service) serveLoader(w http.ResponseWriter, r *http.Request) {
	f, err := s.openLoader(strings.TrimPrefix(r.URL.Path, loaderRoute))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer f.Close()
	w.Header().Set("Content-Type", "application/efi")
	http.ServeContent(w, r, "", time.Time{}, f)
	if r.Method == http.MethodGet {
		f.plan.Reached(r.Context(), api.BootLoaderFetched)
	}
}

// serveScript takes the machine's MAC, architecture, UUID and serial number.
func (s *Service) serveScript(w http.ResponseWriter, r *http.Request, d dialect, said [4]string) {
	m, err := parseMachine(said[0], said[1], said[2], said[3])
	if err != nil {
		http.NotFound(w, r)
		return
	}
	plan := s.boots.Plan(m)
	script, err := d.script(plan)
	if err != nil {
		s.Warn("cannot serve a boot script", "mac", m.MAC, "error", err)
		http.Error(w, "the boot script cannot be served; see hostd's log", http.StatusServiceUnavailable)
		return
	}
	plan.Reached(r.Context(), api.BootScriptFetched)
	writeScript(w, script)
}

func writeScript(w http.ResponseWriter, script string) {
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Cache-Control", "no-store")
	// GRUB needs the length, which a chunked reply lacks.
	w.Header().Set("Content-Length", strconv.Itoa(len(script)))
	_, _ = io.WriteString(w, script) //nolint:gosec // plain text, and nothing in it comes from the request
}
