package api

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

const (
	// fleetMetricsKeptFor keeps callers of /metrics, who need no token, from loading the database.
	fleetMetricsKeptFor = 10 * time.Second
	// fleetMetricsTimeout is a little less than Prometheus waits by default.
	fleetMetricsTimeout = 8 * time.Second
	// maxSubscriberSeries bounds each metric that names subscribers.
	maxSubscriberSeries = 1000
	// A worker counts as full at this use of its processors, in percent, or with this
	// many replicas. That leaves it room for a burst, or for a lost worker's share.
	fullWorkerCPU      = 60
	fullWorkerReplicas = 5000
)

var (
	phasesMetric = prometheus.NewDesc("subfleet_subscribers",
		"The fleet's subscribers by namespace and phase.", []string{"namespace", "phase"}, nil)
	workersNeededMetric = prometheus.NewDesc("subfleet_workers_needed", "How many workers the fleet's load needs.", nil, nil)
	downMetric          = prometheus.NewDesc("subfleet_subscriber_down",
		"1 for a subscriber that is pending, failed or stopped.", []string{"namespace", "subscriber", "phase", "reason"}, nil)
	lastLetterMetric = prometheus.NewDesc("subfleet_subscriber_last_dead_letter_timestamp_seconds",
		"When a subscriber's last stored dead letter was made.", []string{"namespace", "subscriber"}, nil)
)

// fleetMetrics reads from the database what no worker can report: a subscriber
// that is pending, failed or stopped is on none.
type fleetMetrics struct {
	queries *db.Queries

	mu     sync.Mutex
	readAt time.Time
	// series lacks the metrics whose last read failed.
	series []prometheus.Metric
}

func (*fleetMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- phasesMetric
	descriptions <- workersNeededMetric
	descriptions <- downMetric
	descriptions <- lastLetterMetric
}

func (m *fleetMetrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.readAt) > fleetMetricsKeptFor {
		ctx, cancel := context.WithTimeout(context.Background(), fleetMetricsTimeout)
		defer cancel()
		m.series = nil
		m.readPhases(ctx)
		m.readWorkersNeeded(ctx)
		m.readDown(ctx)
		m.readLastLetters(ctx)
		m.readAt = time.Now()
	}
	for _, series := range m.series {
		out <- series
	}
}

func (m *fleetMetrics) add(description *prometheus.Desc, value int64, labels ...string) {
	m.series = append(m.series, prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...))
}

func (m *fleetMetrics) readPhases(ctx context.Context) {
	rows, err := m.queries.CountSubscribersByPhase(ctx)
	if err != nil {
		return
	}
	counts := map[string]map[string]int64{spec.DefaultNamespace: {}}
	for _, row := range rows {
		if counts[row.Namespace] == nil {
			counts[row.Namespace] = map[string]int64{}
		}
		counts[row.Namespace][row.Phase] = row.Subscribers
	}
	for namespace, byPhase := range counts {
		for _, phase := range wire.Phases {
			m.add(phasesMetric, byPhase[phase], namespace, phase)
		}
	}
}

func (m *fleetMetrics) readWorkersNeeded(ctx context.Context) {
	if fleet, err := m.queries.MeasureFleet(ctx); err == nil {
		m.add(workersNeededMetric, max(1, (fleet.Cpu+fullWorkerCPU-1)/fullWorkerCPU, (fleet.Replicas+fullWorkerReplicas-1)/fullWorkerReplicas))
	}
}

func (m *fleetMetrics) readDown(ctx context.Context) {
	rows, _ := m.queries.ListSubscribersWithoutWorker(ctx, maxSubscriberSeries)
	for _, row := range rows {
		m.add(downMetric, 1, spec.NamespaceOf(row.ID), row.ID, row.Phase, row.ReasonCode)
	}
}

func (m *fleetMetrics) readLastLetters(ctx context.Context) {
	rows, _ := m.queries.ListLastDeadLetters(ctx, maxSubscriberSeries)
	for _, row := range rows {
		m.add(lastLetterMetric, row.CreatedAt.Unix(), spec.NamespaceOf(row.SubscriberID), row.SubscriberID)
	}
}
