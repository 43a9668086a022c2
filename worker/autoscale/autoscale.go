// Package autoscale judges, from one replica's own measurements, whether its
// subscriber needs more replicas or fewer. It does no I/O.
package autoscale

import (
	"slices"
	"time"

	"subfleet/worker/delivery"
)

// Uses are percentages of one replica's capacity.
const (
	// saturatedUse is where a replica counts as doing all that it can.
	saturatedUse = 75
	// spareUse is where it has capacity to spare.
	spareUse = 50
	// TargetUse is what the replicas that stay are left with, at most. It is
	// below saturatedUse, so that removing replicas gives no cause to add any.
	TargetUse = 60
)

const (
	// behindWindows in a row add replicas. One would also be the edge of an outage.
	behindWindows = 2
	// spareWindows in a row offer capacity back. A backlog that would be gone
	// within as many needs no more replicas.
	spareWindows = 12
)

// Reading is a replica's state at the end of a window of time.
type Reading struct {
	At time.Time
	delivery.Status
	delivery.Capacity
	// CallTime is the duration of all its calls so far.
	CallTime time.Duration
	// Backlog is what waits at the broker, if BacklogKnown.
	Backlog      int64
	BacklogKnown bool
	// KeepsNothing means that the broker does, so that all that waits is in the worker.
	KeepsNothing bool
	// WorkerCPU is the use of its worker's processors, and OwnCPU its own part of that.
	WorkerCPU, OwnCPU int
}

func (r Reading) finished() int64 { return r.Delivered + r.Filtered }

// Lag is all that the replica has yet to finish.
func (r Reading) Lag() int64 { return r.Backlog + int64(r.Held) }

// Verdict is what a replica has found. The zero value asks for nothing.
type Verdict struct {
	// Behind means that it does all that it can, and that is not enough.
	Behind bool
	// Spare means that it has long used no more than Use, which is in steps of ten.
	Spare bool
	Use   int
}

// Judge follows one replica. A new number of replicas needs a new Judge.
type Judge struct {
	last   Reading
	behind int
	// uses holds those of the last windows, for as long as each had capacity to spare.
	uses []int
}

// Observe takes the next reading.
func (j *Judge) Observe(now Reading) Verdict {
	before := j.last
	finished := now.finished() - before.finished()
	// A failing or overloaded handler gains nothing from more calls, and tells nothing of how many it needs.
	// Retries do not count, or a few messages that always fail would hold the number where it is.
	healthy := now.Health == delivery.Flowing && !now.Overloaded && 10*(now.FirstFailures-before.FirstFailures) <= finished
	if before.At.IsZero() || !healthy || finished < 0 {
		*j = Judge{last: now}
		return Verdict{}
	}
	if finished == 0 && now.InFlight > 0 {
		// Its calls are slow or hang, and only their end will tell which.
		return Verdict{}
	}
	j.last = now
	elapsed := now.At.Sub(before.At)
	use := int(100 * (now.CallTime - before.CallTime) / (elapsed * time.Duration(now.Calls)))
	// Added replicas can take what waits at the broker, whole partitions, and what is yet to come.
	shareable := now.Backlog > 0 || now.Partitions > 0 || now.KeepsNothing && now.Lag() > before.Lag()
	backlog := now.Lag() > int64(now.Calls) && shareable
	saturated := max(use, 100*now.InFlight/now.Calls) >= saturatedUse ||
		now.WorkerCPU >= saturatedUse && 4*now.OwnCPU >= now.WorkerCPU
	limited := now.RateLimit > 0 && float64(finished) >= 0.8*now.RateLimit*elapsed.Seconds()
	lasting := now.BacklogKnown && before.BacklogKnown && now.Lag() > spareWindows*(before.Lag()-now.Lag())
	if backlog && lasting && saturated && !limited && finished > 0 {
		j.behind++
	} else {
		j.behind = 0
	}
	if use = max(use, now.OwnCPU); use > spareUse || backlog && lasting && now.Lag() > finished {
		j.uses = nil
	} else {
		j.uses = append(j.uses[max(0, len(j.uses)-spareWindows+1):], use)
	}
	if len(j.uses) < spareWindows {
		return Verdict{Behind: j.behind >= behindWindows}
	}
	return Verdict{Spare: true, Use: (slices.Max(j.uses) + 9) / 10 * 10}
}

// More is how many replicas to ask for when one is behind. Where the broker shares
// by partition, that one reads the given number of them, and otherwise it is 0.
func More(replicas, partitions int) int {
	if partitions == 0 {
		return 2 * replicas
	}
	// The others have at most one fewer each, so every replica will get a partition.
	return max(replicas, min(2*replicas, (partitions-1)*replicas+1))
}
