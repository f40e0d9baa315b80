package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

func get(method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	next := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }
	Before(http.HandlerFunc(next)).ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func TestOnlyThePageIsServed(t *testing.T) {
	for request, want := range map[string]int{
		"GET /": 302, "GET /ui": 302, "GET /ui/": 200, "HEAD /ui/main.js": 200,
		"GET /ui/../v1/hosts": 404, "GET /ui/../web.go": 404, "GET /ui/none.js": 404,
		"GET /v1/hosts": 418, "GET /uix": 418, "POST /ui/": 418,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := get(method, path).Code; got != want {
			t.Errorf("%s: got %d, want %d", request, got, want)
		}
	}
}

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	entries, err := fs.ReadDir(files, "static")
	if err != nil {
		t.Fatal(err)
	}
	reference := regexp.MustCompile(`(?:from '|href="|src=")([^'"]+)`)
	for _, entry := range entries {
		w := get("GET", prefix+entry.Name())
		if w.Header().Get("Content-Type") == "" || w.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s has the headers %v", entry.Name(), w.Header())
		}
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			if get("GET", prefix+strings.TrimPrefix(match[1], "./")).Code != http.StatusOK {
				t.Errorf("%s refers to %s, which is not one of the page's files", entry.Name(), match[1])
			}
		}
	}
}

func TestThePageKnowsEveryState(t *testing.T) {
	source := get("GET", prefix+"hosts.js").Body.String()
	for _, state := range api.States() {
		if !strings.Contains(source, "'"+string(state)+"'") {
			t.Errorf("hosts.js has no filter for %s", state)
		}
	}
}
