package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Metrics is safe for concurrent use.
type Metrics struct {
	steps, bmcCalls    *prometheus.HistogramVec
	bmcErrors, skipped *prometheus.CounterVec
	commits            prometheus.Histogram
	commitErrors       prometheus.Counter
}

// New returns metrics that have counted nothing.
func New() *Metrics {
	m := &Metrics{
		steps: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "hostd_step_duration_seconds", Help: "Time from entering a step to leaving it, with its retries.",
			Buckets: []float64{0.1, 1, 5, 15, 60, 180, 600, 1200, 3600, 6 * 3600, 24 * 3600},
		}, []string{"step"}),
		bmcCalls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "hostd_bmc_call_duration_seconds", Help: "Time that a driver's call took, without the wait for its turn.",
			Buckets: []float64{0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 180},
		}, []string{"driver"}),
		bmcErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "hostd_bmc_errors_total", Help: "Calls of a driver that failed, by the error's code.",
		}, []string{"driver", "code"}),
		skipped: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "hostd_cleanup_steps_skipped_total", Help: "Cleanup steps that were due and not done when a host or claim was removed.",
		}, []string{"kind"}),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "hostd_store_commit_duration_seconds", Help: "Time that a commit to the database took.",
			Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30},
		}),
		commitErrors: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "hostd_store_commit_errors_total", Help: "Commits to the database that failed.",
		}),
	}
	// These start at zero, since Prometheus sees no increase in a series whose first value is one.
	m.skipped.WithLabelValues(string(api.KindHost))
	m.skipped.WithLabelValues(string(api.KindClaim))
	return m
}

// Collectors returns the metrics, for a registry to take. Hosts are counted in the latest state at each scrape.
func (m *Metrics) Collectors(latest func() *record.State) []prometheus.Collector {
	hosts := prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { countHosts(latest(), out) })
	return []prometheus.Collector{m.steps, m.bmcCalls, m.bmcErrors, m.skipped, m.commits, m.commitErrors, hosts}
}

var (
	hostsMetric     = prometheus.NewDesc("hostd_hosts", "Hosts in each state.", []string{"state"}, nil)
	haltedMetric    = prometheus.NewDesc("hostd_hosts_halted", "Hosts whose operation has stopped and waits for a person.", nil, nil)
	unhealthyMetric = prometheus.NewDesc("hostd_hosts_unhealthy", "Hosts with critical health or a failed burn-in that nobody has accepted.", nil, nil)
)

func countHosts(s *record.State, out chan<- prometheus.Metric) {
	inState, halted, unhealthy := map[api.State]float64{}, 0.0, 0.0
	for h := range record.Hosts.All(s) {
		inState[h.Life.State]++
		if h.Life.Task.Halted {
			halted++
		}
		if h.Unhealthy() {
			unhealthy++
		}
	}
	for _, state := range api.States() {
		out <- prometheus.MustNewConstMetric(hostsMetric, prometheus.GaugeValue, inState[state], string(state))
	}
	out <- prometheus.MustNewConstMetric(haltedMetric, prometheus.GaugeValue, halted)
	out <- prometheus.MustNewConstMetric(unhealthyMetric, prometheus.GaugeValue, unhealthy)
}

// Committed notes the end of a commit to the store.
func (m *Metrics) Committed(began time.Time, err error) {
	m.commits.Observe(time.Since(began).Seconds())
	if err != nil {
		m.commitErrors.Inc()
	}
}

// Called notes the end of a call to a driver.
func (m *Metrics) Called(driver string, began time.Time, failure *api.Error) {
	m.bmcCalls.WithLabelValues(driver).Observe(time.Since(began).Seconds())
	if failure != nil {
		m.bmcErrors.WithLabelValues(driver, string(failure.Code)).Inc()
	}
}

// Changed notes a change that was stored at a time.
func (m *Metrics) Changed(c rules.Change, now time.Time) {
	if t, ok := c.After.(*record.Tombstone); ok && c.Before == nil {
		for _, step := range t.Status.Cleanup {
			if step.Outcome == api.OutcomeSkipped {
				m.skipped.WithLabelValues(string(t.Status.Of)).Inc()
			}
		}
	}
	if old, ok := c.Before.(*record.Host); ok && old.Life.Task.Step != "" && !old.Life.Task.StepSince.IsZero() {
		was := old.Life.Task
		if h, ok := c.After.(*record.Host); !ok || h.Life.Task.Step != was.Step {
			m.steps.WithLabelValues(string(was.Step)).Observe(max(0, now.Sub(was.StepSince).Seconds()))
		}
	}
}
