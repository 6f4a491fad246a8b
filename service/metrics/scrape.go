package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/mongodb/grip"
	"github.com/mongodb/grip/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// readTimeout leaves time to answer without the database, within the 10 s that Prometheus waits by default.
const readTimeout = 5 * time.Second

// WithFleet serves this process's metrics and the fleet's gauges.
func (m *Metrics) WithFleet() http.Handler {
	return m.handler(func(ctx context.Context, g *gauges) error {
		fleet, err := m.loadFleet(ctx)
		if err == nil {
			fleet.describe(g, time.Now())
		}
		return err
	})
}

// ProcessOnly leaves the fleet's gauges to the servers, so that more workers do not mean more queries.
func (m *Metrics) ProcessOnly() http.Handler {
	return m.handler(func(ctx context.Context, _ *gauges) error {
		_, err := m.followPools(ctx)
		return err
	})
}

func (m *Metrics) handler(read func(context.Context, *gauges) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		g := &gauges{}
		err := read(ctx, g)
		grip.WarningWhen(ctx, err != nil && r.Context().Err() == nil, message.WrapError(err, message.Fields{"message": "could not read the database for metrics"}))
		g.family("muster_database_up", "1 if the database answered this scrape.")(oneIf(err == nil))

		scraped := prometheus.NewRegistry()
		scraped.MustRegister(g)
		promhttp.HandlerFor(prometheus.Gatherers{m.registry, scraped}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// gauges collects the values of one scrape. Nothing outlives it, so nothing can go stale.
type gauges struct{ values []prometheus.Metric }

// family returns the function that adds a gauge of that name.
func (g *gauges) family(name, help string, labels ...string) func(value float64, labelValues ...string) {
	description := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		g.values = append(g.values, prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labelValues...))
	}
}

func (*gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	for _, value := range g.values {
		out <- value
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
