package machine

import (
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/netboot"
)

// BootHandler serves boot files, live ISOs, rescue images, firmware and network loaders. A boot's secret is in the path because
// some BMCs refuse a URL with a query. An ISO's name ends in .iso because other BMCs refuse any other name.
func BootHandler(boots provisioner.Boots, service *netboot.Service, log *slog.Logger) http.Handler {
	router := chi.NewRouter()
	get := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		handler := func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				bootError(w, r, log, err)
			}
		}
		router.Get(pattern, handler)
		router.Head(pattern, handler)
	}
	get("/boot/{boot}/{secret}/{file}", func(w http.ResponseWriter, r *http.Request) error {
		files, err := boots.Files(r.Context(), chi.URLParam(r, "boot"), chi.URLParam(r, "secret"))
		if err != nil {
			return err
		}
		defer files.Ramdisk.Close()
		content, err := netboot.BootFile(files, chi.URLParam(r, "file"))
		if err == nil {
			serveFile(w, r, content)
		}
		return err
	})
	get("/live/{deployment}/{secret}/live.iso", func(w http.ResponseWriter, r *http.Request) error {
		iso, err := boots.LiveISO(r.Context(), chi.URLParam(r, "deployment"), chi.URLParam(r, "secret"))
		if err != nil {
			return err
		}
		defer iso.Close()
		serveFile(w, r, iso)
		return nil
	})
	get("/rescue/{rescue}/{secret}/{file}", func(w http.ResponseWriter, r *http.Request) error {
		file, err := boots.RescueFile(r.Context(), chi.URLParam(r, "rescue"), chi.URLParam(r, "secret"), chi.URLParam(r, "file"))
		if err != nil {
			return err
		}
		defer file.Close()
		serveFile(w, r, file)
		return nil
	})
	get("/firmware/{update}/{secret}/{file}", func(w http.ResponseWriter, r *http.Request) error {
		file, err := boots.FirmwareFile(r.Context(), chi.URLParam(r, "update"), chi.URLParam(r, "secret"))
		if err != nil {
			return err
		}
		defer file.Close()
		serveFile(w, r, file)
		return nil
	})
	service.Route(router)
	return router
}

func serveFile(w http.ResponseWriter, r *http.Request, content io.ReadSeeker) {
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, content)
}

// bootError gives no details, because the client is unauthenticated. A wrong secret looks like a missing
// file.
func bootError(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) {
	switch api.AsError(err).Code {
	case api.CodeUnauthenticated, api.CodeGone, api.CodeNotFound, api.CodeInvalid:
		http.NotFound(w, r)
	default:
		log.Error("cannot serve a boot file", "client", r.RemoteAddr, "error", err)
		http.Error(w, "the boot file cannot be served; see hostd's log", http.StatusServiceUnavailable)
	}
}
