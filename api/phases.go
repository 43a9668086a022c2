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

// phasesKeptFor keeps callers of /metrics, who need no token, from loading the database.
const phasesKeptFor = 10 * time.Second

var phasesMetric = prometheus.NewDesc("subfleet_subscribers", "The fleet's subscribers by namespace and phase.", []string{"namespace", "phase"}, nil)

// phaseCounter counts subscribers in the database, since those that are pending
// or failed are on no worker that could report them.
type phaseCounter struct {
	queries *db.Queries

	mu     sync.Mutex
	readAt time.Time
	// counts is by namespace and phase, and nil if the last read failed.
	counts map[string]map[string]int64
}

func (*phaseCounter) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- phasesMetric }

func (p *phaseCounter) Collect(out chan<- prometheus.Metric) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) > phasesKeptFor {
		p.counts, p.readAt = p.read(), time.Now()
	}
	for namespace, counts := range p.counts {
		for _, phase := range wire.Phases {
			out <- prometheus.MustNewConstMetric(phasesMetric, prometheus.GaugeValue, float64(counts[phase]), namespace, phase)
		}
	}
}

func (p *phaseCounter) read() map[string]map[string]int64 {
	ctx, cancel := context.WithTimeout(context.Background(), readinessTimeout)
	defer cancel()
	rows, err := p.queries.CountSubscribersByPhase(ctx)
	if err != nil {
		return nil
	}
	counts := map[string]map[string]int64{spec.DefaultNamespace: {}}
	for _, row := range rows {
		if counts[row.Namespace] == nil {
			counts[row.Namespace] = map[string]int64{}
		}
		counts[row.Namespace][row.Phase] = row.Subscribers
	}
	return counts
}
