//go:build !race

package ironic

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// This test is left out of `make race`, where its megabytes of JSON take long and show nothing more.
func TestLargeNodesEndAPageEarly(t *testing.T) {
	const size = 120 << 10
	withRig(t, func(r *rig) {
		for range maxPageBytes/size + 3 {
			r.must(http.StatusCreated, "POST", "/nodes", `{"driver": "fake-hardware", "description": "`+strings.Repeat("x", size)+`"}`)
		}
		got := r.pages("/nodes/detail", "nodes", "driver")
		expect.Equal(t, "the nodes", strings.Count(got, fakeHardware), maxPageBytes/size+3)
		expect.Equal(t, "the links", strings.Count(got, "|"), 1)
	})
}
