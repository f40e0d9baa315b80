package rest

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/monitor"
)

// addMonitoring adds the health and readiness checks, and the metrics.
func (a *restAPI) addMonitoring(metrics http.Handler) {
	healthy := monitor.Health{Status: "ok"}
	public := func(id, path, summary string) route {
		return route{
			id: id, method: http.MethodGet, path: path, summary: summary, roles: access.Everyone, reach: access.OwnTenant,
			describe: func(op *huma.Operation) { op.Security = []map[string][]string{{}} },
		}
	}
	add(a, public("get-health", monitor.HealthPath, "Check that the daemon answers"),
		func(context.Context, *plainInput) (monitor.Health, error) { return healthy, nil })
	add(a, public("get-readiness", monitor.ReadyPath, "Check that the daemon can store changes"),
		func(ctx context.Context, _ *plainInput) (monitor.Health, error) {
			return healthy, monitor.Ready(ctx, a.p)
		})
	addStream(a, route{
		id: "get-metrics", method: http.MethodGet, path: monitor.MetricsPath, summary: "Read the metrics of the whole site", roles: access.Viewers,
	}, huma.Response{Description: "Metrics for Prometheus.", Content: content{"text/plain": {}}},
		func(context.Context, *plainInput) (http.HandlerFunc, error) { return metrics.ServeHTTP, nil })
}

// addInstalled adds the lists of the drivers and ramdisks that this daemon has.
func (a *restAPI) addInstalled() {
	addList(a, route{
		id: "list-drivers", method: http.MethodGet, path: sitePath + "/drivers", roles: access.Everyone, reach: access.OwnTenant,
		summary: "List the drivers and what each can do",
	}, func(context.Context, *plainInput) (api.List[api.Driver], error) {
		return api.List[api.Driver]{Items: a.p.Drivers()}, nil
	})
	addList(a, route{
		id: "list-ramdisks", method: http.MethodGet, path: sitePath + "/ramdisks", roles: access.Viewers,
		summary: "List the ramdisks",
	}, func(context.Context, *plainInput) (api.List[api.Ramdisk], error) {
		all, err := a.p.Ramdisks()
		return api.List[api.Ramdisk]{Items: all}, err
	})
}

type leasesInput struct {
	Request request
	After   string `query:"after" maxLength:"64" doc:"The next of the previous page."`
	Limit   int    `query:"limit" minimum:"0" maximum:"1000"`
}

func (a *restAPI) addLeases() {
	addList(a, route{
		id: "list-leases", method: http.MethodGet, path: sitePath + "/leases", roles: access.AdminOnly,
		summary: "List the addresses that DHCP has given out",
	}, func(_ context.Context, in *leasesInput) (api.List[api.Lease], error) {
		return a.p.Leases(in.After, in.Limit)
	})
}

func (a *restAPI) addBackup() {
	const mediaType = "application/octet-stream"
	addStream(a, route{
		id: "create-backup", method: http.MethodPost, path: sitePath + "/backup", roles: access.AdminOnly,
		summary: "Take a snapshot of the database, without its key",
	}, huma.Response{
		Description: "A file for hostd restore.", Content: content{mediaType: {}},
	}, func(ctx context.Context, in *plainInput) (http.HandlerFunc, error) {
		backup, size, err := a.p.Backup(ctx, in.Request.call("", ""))
		return func(w http.ResponseWriter, _ *http.Request) {
			defer backup.Close()
			w.Header().Set("Content-Type", mediaType)
			w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
			w.Header().Set("Cache-Control", "no-store")
			_, _ = io.Copy(w, backup) // after an error, the client gets less than Content-Length
		}, err
	})
}
