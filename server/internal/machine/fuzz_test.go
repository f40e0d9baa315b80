package machine

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/netboot"
)

func FuzzMachineListeners(f *testing.F) {
	registry, _ := drivers.NewRegistry()
	p, err := provisioner.Open(provisioner.Config{DataDir: f.TempDir(), Drivers: registry})
	if err != nil {
		f.Fatal(err)
	}
	defer p.Close()
	log := slog.New(slog.DiscardHandler)
	boot := BootHandler(p.Boots(), netboot.New(p.Boots(), "", log), log)
	f.Add("uid.1/secret/boot.iso", "Bearer uid.1/secret", `{"job":"inspect-1","result":{}}`)
	f.Fuzz(func(t *testing.T, path, authorization, body string) {
		w := httptest.NewRecorder()
		r := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/boot/" + path}, Header: http.Header{"Authorization": {authorization}}}
		if boot.ServeHTTP(w, r); w.Code != http.StatusNotFound {
			t.Errorf("a boot that does not exist got status %d", w.Code)
		}
		if _, err := p.Boots().Agent(t.Context(), access.Bearer(r), "key"); !api.HasCode(err, api.CodeUnauthenticated) {
			t.Errorf("a made-up token got %v", err)
		}
		if err := p.Boots().Kexec(t.Context(), access.Bearer(r), agentapi.Loaded{}); !api.HasCode(err, api.CodeUnauthenticated) {
			t.Errorf("a made-up ticket got %v", err)
		}
		post := func() *http.Request { return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)) }
		_, badPoll := readMessage[agentapi.Poll](w, post(), agentapi.MaxMessageBytes)
		_, badReport := readMessage[agentapi.Report](w, post(), agentapi.MaxMessageBytes)
		for _, err := range []error{badPoll, badReport} {
			if err != nil && !api.HasCode(err, api.CodeInvalid) {
				t.Errorf("a bad message got %v", err)
			}
		}
	})
}
