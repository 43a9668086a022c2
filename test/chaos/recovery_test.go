package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"subfleet/test/traffic"
)

// pauses collects, for each lane, the longest pause in deliveries of each round.
type pauses struct {
	measured map[*lane][]time.Duration
	repeated map[*lane]int
}

// measure runs a fault, and records how the given lanes fared.
func (p *pauses) measure(d *deployment, lanes []*lane, fault func()) {
	if p.measured == nil {
		p.measured, p.repeated = map[*lane][]time.Duration{}, map[*lane]int{}
	}
	for _, lane := range lanes {
		lane.ledger.Mark()
		p.repeated[lane] -= lane.ledger.Tally().Repeated
	}
	fault()
	d.awaitFlow()
	for _, lane := range lanes {
		tally := lane.ledger.Tally()
		p.measured[lane] = append(p.measured[lane], tally.LongestPause)
		p.repeated[lane] += tally.Repeated
	}
}

// each strikes the workers in turn until every lane has lost its owner that many times.
func (p *pauses) each(d *deployment, rounds int, strike, mend func(*worker)) {
	wanting := func(l *lane) bool { return len(p.measured[l]) < rounds }
	for i := 0; slices.ContainsFunc(d.lanes, wanting); i++ {
		d.awaitBalance()
		w := d.workers[i%len(d.workers)]
		if lanes := d.lanesOf(w); slices.ContainsFunc(lanes, wanting) {
			p.measure(d, lanes, func() { strike(w) })
			mend(w)
		}
	}
}

func (p *pauses) cell(l *lane) string {
	return fmt.Sprintf("%.2f / %.2f / %d", median(p.measured[l]).Seconds(), slices.Max(p.measured[l]).Seconds(), p.repeated[l])
}

// BenchmarkRecovery prints how long deliveries pause, on each broker, after each
// fault. It runs once, whatever -benchtime says.
func BenchmarkRecovery(b *testing.B) {
	d := newDeployment(b, 3, traffic.Keeping)
	var killed, frozen, cutOff, rolled, restarted pauses
	// A fault is over only once it has held up deliveries, which awaitFlow would not wait for.
	const takesHold = 100 * time.Millisecond
	killed.each(d, 5, func(w *worker) { w.Kill(); time.Sleep(takesHold) }, func(w *worker) { w.Start(b) })
	frozen.each(d, 3, func(w *worker) { w.Freeze(); time.Sleep(takesHold) }, func(w *worker) { w.Thaw() })
	cutOff.each(d, 3, func(w *worker) { w.path.Blackhole(); time.Sleep(3500 * time.Millisecond) }, func(w *worker) { w.path.Restore(b) })
	var back []time.Duration
	for range 5 {
		d.awaitBalance()
		rolled.measure(d, d.lanes, func() {
			for _, w := range d.workers {
				d.restart(w)
				d.awaitBalance()
			}
		})
		restarted.measure(d, d.lanes, func() {
			d.postgres.Restart(b)
			began := time.Now()
			d.awaitFlow()
			back = append(back, time.Since(began))
		})
	}
	d.finish()

	fmt.Print("\nThe pause in deliveries: median s / longest s / messages repeated in all rounds\n\n",
		"| Broker | kill -9 | Frozen | Cut off from PostgreSQL | Rolling restart | PostgreSQL restarted | Lost |\n|---|---|---|---|---|---|---|\n")
	for _, l := range d.lanes {
		fmt.Printf("| %s | %s | %s | %s | %s | %s | %d |\n", l.Factory.ID,
			killed.cell(l), frozen.cell(l), cutOff.cell(l), rolled.cell(l), restarted.cell(l), l.ledger.Tally().Missing)
	}
	fmt.Printf("\nAll running again after PostgreSQL came back: at most %.2f s\n\n", slices.Max(back).Seconds())
}
