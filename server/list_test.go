package server_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/server"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	expect.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkList is the list of `make bench`. For a busy machine it also reports its CPU time, with the client's, and its fastest run.
func BenchmarkList(b *testing.B) {
	d := daemontest.Start(b, daemontest.Options{Configure: func(cfg *server.Config) { cfg.Provisioner.Log = slog.New(slog.DiscardHandler) }})
	c, err := client.New(client.Config{Server: d.Server})
	expect.NoError(b, err)
	defer c.Close()
	for i := range 1000 {
		name := fmt.Sprint("host-", i)
		request := api.NewHost{NewMeta: api.NewMeta{Name: name}, Spec: api.HostSpec{BMC: api.BMC{Address: "fake://" + name}}}
		_, err := c.Hosts(api.Scope{Tenant: api.Default, Namespace: api.Default}).Create(b.Context(), request, api.Preconditions{})
		expect.NoError(b, err)
	}
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, "/v1/hosts", nil)
	expect.NoError(b, err)
	b.ReportAllocs()
	before, fastest := cpuTime(b), time.Hour
	for b.Loop() {
		began := time.Now()
		reply, err := c.RoundTrip(request)
		expect.NoError(b, err)
		size, err := io.Copy(io.Discard, reply.Body)
		if _ = reply.Body.Close(); err != nil || reply.StatusCode != http.StatusOK {
			b.Fatal(reply.Status, err)
		}
		b.SetBytes(size)
		fastest = min(fastest, time.Since(began))
	}
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(fastest), "fastest-ns")
}
