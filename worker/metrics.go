package worker

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"subfleet/api/wire"
	"subfleet/spec"
	"subfleet/worker/delivery"
)

// metrics are labelled by broker or handler kind. Only a bounded number of
// subscribers get series of their own.
type metrics struct {
	worker      *Worker
	messages    *prometheus.CounterVec
	reconnects  *prometheus.CounterVec
	callSeconds *prometheus.HistogramVec
	leasesLost  prometheus.Counter
}

var (
	claimsMetric = prometheus.NewDesc("subfleet_worker_claims", "Replicas that this worker runs, by phase.", []string{"phase"}, nil)
	leaseMetric  = prometheus.NewDesc("subfleet_worker_lease_held", "1 while this worker holds its lock in PostgreSQL.", nil, nil)
	memoryMetric = prometheus.NewDesc("subfleet_worker_message_bytes", "Bytes of unfinished messages on this worker.", nil, nil)
	lagMetric    = prometheus.NewDesc("subfleet_worker_lag_messages", "Backlog of all the replicas on this worker.", nil, nil)
	parkedMetric = prometheus.NewDesc("subfleet_worker_parked_messages", "Parked messages of all the replicas on this worker.", nil, nil)
	oldestMetric = prometheus.NewDesc("subfleet_worker_oldest_unacknowledged_seconds", "How long this worker has held its oldest unfinished message.", nil, nil)

	replicaLabels        = []string{"namespace", "subscriber", "replica"}
	replicaPhaseMetric   = prometheus.NewDesc("subfleet_subscriber_phase", "1 for the phase that a replica is in.", append(replicaLabels, "phase"), nil)
	replicaCountMetric   = prometheus.NewDesc("subfleet_subscriber_messages_total", "A replica's messages by outcome, since this worker claimed it.", append(replicaLabels, "outcome"), nil)
	replicaLagMetric     = prometheus.NewDesc("subfleet_subscriber_lag_messages", "A replica's backlog.", replicaLabels, nil)
	replicaParkedMetric  = prometheus.NewDesc("subfleet_subscriber_parked_messages", "A replica's parked messages.", replicaLabels, nil)
	replicaBlockedMetric = prometheus.NewDesc("subfleet_subscriber_blocked_keys", "A replica's keys that a failing message holds.", replicaLabels, nil)
	replicaOldestMetric  = prometheus.NewDesc("subfleet_subscriber_oldest_unacknowledged_seconds", "How long a replica has held its oldest unfinished message.", replicaLabels, nil)
)

// phasesWorstFirst also decides which subscribers get series when not all can.
var phasesWorstFirst = []string{wire.PhaseStalled, wire.PhaseRetrying, wire.PhaseStarting, wire.PhaseRunning}

func newMetrics(w *Worker) *metrics {
	return &metrics{
		worker: w,
		messages: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "subfleet_messages_total", Help: "Messages by outcome. failed counts attempts, and lost the known gaps.",
		}, []string{"broker", "outcome"}),
		reconnects: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "subfleet_reconnects_total", Help: "Broker connections that failed or could not be made.",
		}, []string{"broker"}),
		callSeconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "subfleet_handler_call_seconds", Help: "How long handler calls take. Calls pipelined together count once.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2.5, 14),
		}, []string{"handler"}),
		leasesLost: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "subfleet_worker_leases_lost_total", Help: "Times that this worker lost its lock in PostgreSQL.",
		}),
	}
}

// Collectors returns the worker's Prometheus metrics.
func (w *Worker) Collectors() []prometheus.Collector {
	m := w.metrics
	return []prometheus.Collector{m.messages, m.reconnects, m.callSeconds, m.leasesLost, m}
}

func byOutcome(c delivery.Counters) map[string]int64 {
	return map[string]int64{
		"delivered": c.Delivered, "filtered": c.Filtered, "failed": c.Failures, "dead_letter": c.DeadLetters, "lost": c.Gaps,
	}
}

func (m *metrics) count(broker string, change delivery.Counters) {
	for outcome, n := range byOutcome(change) {
		m.messages.WithLabelValues(broker, outcome).Add(float64(n))
	}
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{
		claimsMetric, leaseMetric, memoryMetric, lagMetric, parkedMetric, oldestMetric,
		replicaPhaseMetric, replicaCountMetric, replicaLagMetric, replicaParkedMetric, replicaBlockedMetric, replicaOldestMetric,
	} {
		descriptions <- description
	}
}

// reading is one replica at the time of a scrape.
type reading struct {
	key                 claimKey
	severity            int
	lag                 *int64
	oldest              float64
	counters            delivery.Counters
	parked, blockedKeys int
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	readings := m.read()
	claims := make([]float64, len(phasesWorstFirst))
	var lag, parked, oldest, leased float64
	for i, r := range readings {
		claims[r.severity]++
		oldest, parked = max(oldest, r.oldest), parked+float64(r.parked)
		if r.lag != nil {
			lag += float64(*r.lag)
		}
		if i >= m.worker.MetricsSubscribers {
			continue
		}
		namespace, subscriber, replica := spec.NamespaceOf(r.key.subscriber), r.key.subscriber, strconv.Itoa(int(r.key.replica))
		gauge(replicaPhaseMetric, 1, namespace, subscriber, replica, phasesWorstFirst[r.severity])
		gauge(replicaParkedMetric, float64(r.parked), namespace, subscriber, replica)
		gauge(replicaBlockedMetric, float64(r.blockedKeys), namespace, subscriber, replica)
		gauge(replicaOldestMetric, r.oldest, namespace, subscriber, replica)
		if r.lag != nil {
			gauge(replicaLagMetric, float64(*r.lag), namespace, subscriber, replica)
		}
		for outcome, n := range byOutcome(r.counters) {
			out <- prometheus.MustNewConstMetric(replicaCountMetric, prometheus.CounterValue, float64(n), namespace, subscriber, replica, outcome)
		}
	}
	for i, phase := range phasesWorstFirst {
		gauge(claimsMetric, claims[i], phase)
	}
	if m.worker.leased(time.Now()) {
		leased = 1
	}
	gauge(leaseMetric, leased)
	gauge(memoryMetric, float64(m.worker.memory.Used()))
	gauge(lagMetric, lag)
	gauge(parkedMetric, parked)
	gauge(oldestMetric, oldest)
}

func (m *metrics) read() []reading {
	now := time.Now()
	var readings []reading
	for _, r := range m.worker.listReplicas() {
		r.mu.Lock()
		if r.engine != nil {
			r.observe(r.engine.Status(), now)
		}
		state, status := r.describe(now), r.status
		r.mu.Unlock()
		read := reading{key: r.key, severity: slices.Index(phasesWorstFirst, state.Phase), lag: state.Lag, counters: status.Counters}
		read.parked, read.blockedKeys = status.Parked, status.BlockedKeys
		if !status.Oldest.IsZero() {
			read.oldest = max(0, now.Sub(status.Oldest).Seconds())
		}
		if read.severity >= 0 {
			readings = append(readings, read)
		}
	}
	slices.SortFunc(readings, func(a, b reading) int {
		// The alert on lost messages needs the series of the replica that lost them.
		return cmp.Or(cmp.Compare(a.severity, b.severity), cmp.Compare(b.counters.Gaps, a.counters.Gaps),
			cmp.Compare(a.key.subscriber, b.key.subscriber), cmp.Compare(a.key.replica, b.key.replica))
	})
	return readings
}

// listReplicas is for goroutines other than the supervisor.
func (w *Worker) listReplicas() []*replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.replicas))
}
