//go:build recordings

package redfish

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestEventLogAndLocatorOfRecordings(t *testing.T) {
	const active, led = `{"LocationIndicatorActive":true} {"LocationIndicatorActive":false}`, `{"IndicatorLED":"Lit"} {"IndicatorLED":"Off"}`
	for name, want := range map[string]struct{ log, writes string }{
		"dell-r750":        {"5 from 1020 to 1024 at 2024-06-11 05:13", `{"IndicatorLED":"Blinking"} {"IndicatorLED":"Lit"}`},
		"hpe-dl380a":       {"117 from 1 to 117 at 2025-06-12 06:05", active},
		"hpe-dl385":        {"5 from 1 to 5 at 2023-01-19 01:22", led},
		"lenovo-sr670":     {"5 from 1 to 5 at 2024-07-18 22:02", led},
		"nvidia-gb200":     {"10 from 100 to 1010 at 2024-12-30 16:14", active},
		"supermicro-821ge": {"82 from 1 to 82 at 2023-11-30 20:35", active},
	} {
		t.Run(name, func(t *testing.T) {
			tree, writes := testtool.Recording(t, "full/"+name), make(chan string, 8)
			r := newRig(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				switch resource, ok := tree[strings.TrimSuffix(r.URL.Path, "/")]; {
				case r.Method == http.MethodPatch && path.Dir(r.URL.Path) == systemsPath:
					body, _ := io.ReadAll(r.Body)
					writes <- strings.TrimSpace(string(body))
				case r.Method != http.MethodGet:
					next.ServeHTTP(w, r)
				case ok:
					_, _ = w.Write(resource)
				default:
					http.NotFound(w, r)
				}
			})
			log := r.eventLog()
			last := log[len(log)-1]
			expect.Equal(t, "the log", fmt.Sprintf("%d from %s to %s at %s", len(log), log[0].ID, last.ID, last.At.Format("2006-01-02 15:04")), want.log)
			for _, entry := range log {
				expect.Equal(t, "has a message: "+entry.ID, entry.Message != "", true)
			}
			h := r.open()
			r.must(h.SetLocator(t.Context(), true))
			r.must(h.SetLocator(t.Context(), false))
			expect.Equal(t, "writes", <-writes+" "+<-writes, want.writes)
		})
	}
}
