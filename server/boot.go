package server

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner"
)

// bootHandler serves boot files. The secret is in the path and the ISO's name
// ends in .iso, because some BMCs refuse a query and others any other name.
func bootHandler(boots provisioner.Boots, log *slog.Logger) http.Handler {
	file := func(w http.ResponseWriter, r *http.Request) {
		files, err := boots.Files(r.Context(), chi.URLParam(r, "boot"), chi.URLParam(r, "secret"))
		if err != nil {
			bootError(w, r, log, err)
			return
		}
		defer files.Ramdisk.Close()
		content, err := bootFile(files, chi.URLParam(r, "file"))
		if err != nil {
			bootError(w, r, log, err)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, content)
	}
	router := chi.NewRouter()
	router.Get("/boot/{boot}/{secret}/{file}", file)
	router.Head("/boot/{boot}/{secret}/{file}", file)
	router.Get("/ipxe/{mac}", func(w http.ResponseWriter, r *http.Request) {
		script, err := ipxeScript(boots, chi.URLParam(r, "mac"))
		if err != nil {
			bootError(w, r, log, err)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = io.WriteString(w, script) //nolint:gosec // plain text, and nothing in it comes from the request
	})
	return router
}

func bootFile(files provisioner.BootFiles, name string) (io.ReadSeeker, error) {
	switch name {
	case "boot.iso":
		return files.Ramdisk.ISO(files.Config)
	case "vmlinuz":
		return files.Ramdisk.Kernel(), nil
	case "initrd.img":
		return files.Ramdisk.Initrd(), nil
	case "boot.cpio":
		archive, err := images.BootArchive(files.Config)
		return bytes.NewReader(archive), err
	}
	return nil, api.Errorf(api.CodeNotFound, "a boot has no such file")
}

// ipxeScript sends a machine that has no reason to run the agent on to its disk.
func ipxeScript(boots provisioner.Boots, macText string) (string, error) {
	mac, err := api.ParseMAC(strings.ReplaceAll(strings.ToLower(macText), "%3a", ":"))
	if err != nil {
		return "", err
	}
	files, err := boots.FilesForMAC(mac)
	if api.HasCode(err, api.CodeNotFound) {
		return "#!ipxe\nexit\n", nil
	}
	if err != nil {
		return "", err
	}
	defer files.Ramdisk.Close()
	return fmt.Sprintf("#!ipxe\nkernel %[1]s/vmlinuz %[2]s\ninitrd %[1]s/initrd.img\ninitrd %[1]s/boot.cpio\nboot\n",
		files.URL, strings.Join(files.Ramdisk.KernelArgs(), " ")), nil
}

// bootError tells a machine, which has not logged in, no more than that it gets nothing.
func bootError(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) {
	switch api.AsError(err).Code {
	case api.CodeUnauthenticated, api.CodeGone, api.CodeNotFound, api.CodeInvalid:
		http.NotFound(w, r)
	default:
		log.Error("cannot serve a boot file", "client", r.RemoteAddr, "error", err)
		http.Error(w, "the boot file cannot be served; see hostd's log", http.StatusServiceUnavailable)
	}
}
