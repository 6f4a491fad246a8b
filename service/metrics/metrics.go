// Package metrics describes a process and its fleet to Prometheus.
//
// Counters and histograms hold what this process has done. The fleet's gauges are read from the database at each
// scrape, so every server gives the same. No label may take its values from users, tasks or hosts.
//
// Its API is not promised between releases.
package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/musterfleet/muster/internal/spec"
	"github.com/musterfleet/muster/internal/store"
	"github.com/musterfleet/muster/model"
	"github.com/musterfleet/muster/units/queue"
)

// Metrics is one process's registry.
type Metrics struct {
	store    *store.Store
	queue    *queue.Queue
	registry *prometheus.Registry

	events, providerErrors, jobAttempts, jobFailures, requests *prometheus.CounterVec
	waits, jobLag, jobDuration, requestDuration                *prometheus.HistogramVec

	poolsMutex sync.Mutex
	pools      map[string]bool // those that may have series
}

// New counts the store's changes and the queue's jobs from now on. The queue must not have started.
func New(s *store.Store, q *queue.Queue) *Metrics {
	m := &Metrics{store: s, queue: q, registry: prometheus.NewRegistry(), pools: map[string]bool{}}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help, label string, buckets ...float64) *prometheus.HistogramVec {
		return promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{label})
	}
	m.events = counter("muster_events_total", "Events that this process has stored.", "pool", "type")
	m.waits = histogram("muster_task_wait_seconds", "Time from when a user's task was queued until it started.", "pool",
		0.1, 1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 4*3600)
	m.providerErrors = counter("muster_provider_errors_total", "Failed listings, and machines that could not be launched or ended.", "pool", "kind")
	m.jobAttempts = counter("muster_job_attempts_total", "Attempts at background jobs.", "type")
	m.jobFailures = counter("muster_job_failures_total", "Attempts at background jobs that failed.", "type")
	m.jobLag = histogram("muster_job_lag_seconds", "Time from when a job was due until it began.", "type", 0.05, 0.25, 1, 5, 15, 60, 300)
	m.jobDuration = histogram("muster_job_duration_seconds", "Time that an attempt at a job took.", "type", 0.01, 0.05, 0.25, 1, 5, 15, 60, 300)
	m.requests = counter("muster_http_requests_total", "API requests that were answered.", "route", "code")
	m.requestDuration = histogram("muster_http_request_duration_seconds", "Time to answer an API request, long polls included.", "route",
		0.005, 0.025, 0.1, 0.25, 1, 5, 30)

	own := promauto.With(m.registry)
	own.NewGaugeFunc(prometheus.GaugeOpts{Name: "muster_writes_waiting", Help: "Changes that this process has been asked to store, and has not yet."},
		func() float64 { return float64(s.WriteBacklog().Writes) })
	own.NewGaugeFunc(prometheus.GaugeOpts{Name: "muster_oldest_write_age_seconds", Help: "The longest that a write now waiting has waited."},
		func() float64 { return s.WriteBacklog().Oldest.Seconds() })
	own.NewCounterFunc(prometheus.CounterOpts{Name: "muster_write_failures_total", Help: "Transactions that failed. Refused requests do not count."},
		func() float64 { return float64(s.WriteFailures().Total) })

	// Prometheus sees no increase in a series that is born at 1.
	for _, jobType := range spec.JobTypes() {
		m.jobAttempts.WithLabelValues(string(jobType))
		m.jobFailures.WithLabelValues(string(jobType))
		m.jobLag.WithLabelValues(string(jobType))
		m.jobDuration.WithLabelValues(string(jobType))
	}
	s.Feeds.Events.Subscribe(m.countEvent)
	s.Feeds.Waits.Subscribe(m.countWait)
	q.Observe(m.countAttempt)
	return m
}

func (m *Metrics) countEvent(event model.Event) {
	m.events.WithLabelValues(event.Pool, event.Type).Inc()
	m.notePool(event.Pool)
}

func (m *Metrics) countWait(wait store.Wait) {
	m.waits.WithLabelValues(wait.Pool).Observe(wait.Length.Seconds())
	m.notePool(wait.Pool)
}

func (m *Metrics) countAttempt(attempt queue.Attempt) {
	jobType := string(attempt.Type)
	m.jobAttempts.WithLabelValues(jobType).Inc()
	m.jobLag.WithLabelValues(jobType).Observe(attempt.Lag.Seconds())
	m.jobDuration.WithLabelValues(jobType).Observe(attempt.Took.Seconds())
	if attempt.Failed {
		m.jobFailures.WithLabelValues(jobType).Inc()
	}
}

// CountRequest takes a route's id, and never its path.
func (m *Metrics) CountRequest(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.requestDuration.WithLabelValues(route).Observe(took.Seconds())
}
