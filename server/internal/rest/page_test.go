package rest

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

func TestAPageReadsAsItsList(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		// What the caller may not see is one run, which can be a whole part or the whole page.
		length := []int{0, 1, 2, leastPart, 777, api.MaxPageSize}[r.IntN(6)]
		from, to := r.Uint64N(2)*r.Uint64N(1000), r.Uint64N(1500)
		p := page[api.Host]{
			from: provisioner.Page[api.Host]{Len: length, Next: strings.Repeat("n", r.IntN(2)), Version: r.Uint64N(2), Item: func(i int) api.Host {
				return api.Host{Meta: api.Meta{Version: uint64(i)}, Spec: api.HostSpec{MAC: "hidden"}}
			}},
			redact: func(_ access.Caller, h *api.Host) bool {
				h.Spec.MAC = ""
				return h.Version < from || h.Version >= to
			},
		}
		list := api.List[api.Host]{Items: []api.Host{}, Next: p.from.Next, Version: p.from.Version}
		for i := range length {
			if item := p.from.Item(i); p.redact(p.who, &item) {
				list.Items = append(list.Items, item)
			}
		}
		var got, want bytes.Buffer
		expect.NoError(t, jsonFormat.Marshal(&got, p))
		expect.NoError(t, huma.DefaultJSONFormat.Marshal(&want, list))
		if got.String() != want.String() {
			t.Fatalf("%d items without %d to %d: got\n%.500s\nwant\n%.500s", length, from, to, &got, &want)
		}
	}
}

func TestAPanicInAPageReachesItsRequest(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "a faulty view") {
			t.Errorf("the request got the panic %q", got)
		}
	}()
	p := page[api.Host]{from: provisioner.Page[api.Host]{Len: 1, Item: func(int) api.Host { panic("a faulty view") }}}
	_ = p.writeJSON(io.Discard)
}
