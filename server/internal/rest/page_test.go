package rest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// Hosts change between the lists, with and without a new version, and some are too large for all to be kept.
func TestAPageReadsAsItsList(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	hosts := make([]api.Host, 20)
	for i := range hosts {
		hosts[i].UID, hosts[i].Spec.BMC.Address = fmt.Sprint(i), "<hidden>"
	}
	var kept encodedHosts
	redact := access.NewRedactor[api.Host]()
	for round := range 200 {
		switch h := &hosts[r.IntN(len(hosts))]; r.IntN(3) {
		case 0:
			h.Version, h.Spec.Maintenance = h.Version+1, strings.Repeat("m", r.IntN(2)*maxEncodedBytes/12+round)
		case 1:
			h.Status.Progress = &api.Progress{Done: r.Int64N(2)}
		case 2:
			h.Status.Waiting = fmt.Sprint(round)
		}
		unseen := fmt.Sprint(r.IntN(5))
		p := page[api.Host]{
			from:   provisioner.Page[api.Host]{Len: r.IntN(len(hosts) + 1), Next: strings.Repeat("n", r.IntN(2)), Item: func(i int) api.Host { return hosts[i] }},
			redact: func(who access.Caller, h *api.Host) bool { return redact(who, h) && h.UID != unseen },
			hosts:  &kept,
		}
		p.who.Tenant = strings.Repeat("t", r.IntN(2))
		list := api.List[api.Host]{Items: []api.Host{}, Next: p.from.Next}
		for _, h := range hosts[:p.from.Len] {
			if p.redact(p.who, &h) {
				list.Items = append(list.Items, h)
			}
		}
		var got, want bytes.Buffer
		expect.NoError(t, jsonFormat.Marshal(&got, p))
		expect.NoError(t, huma.DefaultJSONFormat.Marshal(&want, list))
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatalf("round %d: got\n%.500s\nwant\n%.500s", round, &got, &want)
		}
		held := 0
		for _, e := range kept.hosts {
			held += e.size()
		}
		if held > maxEncodedBytes {
			t.Fatalf("round %d: %d bytes are held", round, held)
		}
	}
}
