package provisioner

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hostd-project/hostd/api"
)

// metrics has no label that grows with the hosts or names a tenant.
type metrics struct {
	steps, bmcCalls    *prometheus.HistogramVec
	bmcErrors, skipped *prometheus.CounterVec
	commits            prometheus.Histogram
	commitErrors       prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{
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
	// Prometheus sees no increase in a series that is born at one.
	m.skipped.WithLabelValues(string(api.KindHost))
	m.skipped.WithLabelValues(string(api.KindClaim))
	return m
}

// Metrics returns the provisioner's metrics, for a registry to take.
func (p *Provisioner) Metrics() []prometheus.Collector {
	m := p.metrics
	return []prometheus.Collector{m.steps, m.bmcCalls, m.bmcErrors, m.skipped, m.commits, m.commitErrors, prometheus.CollectorFunc(p.countHosts)}
}

var (
	hostsMetric  = prometheus.NewDesc("hostd_hosts", "Hosts in each state.", []string{"state"}, nil)
	haltedMetric = prometheus.NewDesc("hostd_hosts_halted", "Hosts whose operation has stopped and waits for a person.", nil, nil)
)

func (p *Provisioner) countHosts(out chan<- prometheus.Metric) {
	inState, halted := map[api.State]float64{}, 0.0
	for h := range scan[*hostRecord](p.live.Load(), string(hosts)) {
		inState[h.Life.State]++
		if h.Life.Task.Halted {
			halted++
		}
	}
	for _, state := range api.States() {
		out <- prometheus.MustNewConstMetric(hostsMetric, prometheus.GaugeValue, inState[state], string(state))
	}
	out <- prometheus.MustNewConstMetric(haltedMetric, prometheus.GaugeValue, halted)
}

func (m *metrics) committed(began time.Time, err error) {
	m.commits.Observe(time.Since(began).Seconds())
	if err != nil {
		m.commitErrors.Inc()
	}
}

func (m *metrics) called(driver string, began time.Time, failure *api.Error) {
	m.bmcCalls.WithLabelValues(driver).Observe(time.Since(began).Seconds())
	if failure != nil {
		m.bmcErrors.WithLabelValues(driver, string(failure.Code)).Inc()
	}
}

// changed counts what has been stored, so a transaction that failed counts for nothing.
func (m *metrics) changed(c change) {
	if t, ok := c.after.(*tombstoneRecord); ok && c.before == nil {
		for _, step := range t.Status.Cleanup {
			if step.Outcome == api.OutcomeSkipped {
				m.skipped.WithLabelValues(string(t.Status.Of)).Inc()
			}
		}
	}
	if old, ok := c.before.(*hostRecord); ok && old.Life.Task.Step != "" && !old.Life.Task.StepSince.IsZero() {
		was := old.Life.Task
		if h, ok := c.after.(*hostRecord); !ok || h.Life.Task.Step != was.Step {
			m.steps.WithLabelValues(string(was.Step)).Observe(max(0, now().Sub(was.StepSince).Seconds()))
		}
	}
}
