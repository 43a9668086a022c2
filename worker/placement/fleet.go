// Package placement decides which worker runs which replica. It does no I/O. Every
// worker gives it the same facts and gets the same answers, so none has to lead.
//
// Three aims count, in this order: the replicas of one subscriber run apart, heavy
// replicas run apart, and the workers' loads are even. A move serves one aim and
// harms no earlier one, so the moves come to an end while the weights stay the same.
package placement

import (
	"cmp"
	"slices"
)

// heavyFraction is the part of the average worker's load from which a replica is
// heavy. Lighter ones can fill the gaps between those, as sand does between stones.
const heavyFraction = 4

// Worker is a worker that takes claims.
type Worker struct {
	ID int32
	// Abilities are sorted.
	Abilities []string
	Claims    int64
	// Load is the sum of its claims' weights, and Heaviest lists the largest, from the top.
	Load     int64
	Heaviest []int32

	heavyLoad int64
}

// Claim is a replica to be placed.
type Claim struct {
	Subscriber string
	Needs      []string
	Weight     int32
	// AllowedOn, unless nil, says whether a worker's rules let it run there.
	AllowedOn func(worker int32) bool
}

// CanRunOn reports whether a worker with these sorted abilities has what the claim needs, and allows it.
func (c *Claim) CanRunOn(worker int32, abilities []string) bool {
	return Meets(abilities, c.Needs) && (c.AllowedOn == nil || c.AllowedOn(worker))
}

// Siblings lists, by subscriber, the worker of each replica that has one. A
// subscriber with a single replica may be left out.
type Siblings map[string][]int32

// set records a replica's new worker, beside those of the others.
func (s Siblings) set(subscriber string, others []int32, worker int32) {
	if _, listed := s[subscriber]; listed {
		s[subscriber] = append(others, worker)
	}
}

// Fleet is the workers at one moment. Its methods count the moves that they plan into the loads.
type Fleet struct {
	workers   []Worker
	heavyFrom int64
	// byCount makes every claim weigh the same.
	byCount bool
}

// NewFleet takes the workers in the order of their ids. totalLoad also counts the
// claims that are between workers, so that a claim stays heavy or light as it moves.
func NewFleet(workers []Worker, totalLoad int64) *Fleet {
	f := &Fleet{workers: workers, heavyFrom: max(QuietWeight+1, totalLoad/int64(max(1, len(workers)))/heavyFraction)}
	for i := range workers {
		for _, weight := range workers[i].Heaviest {
			if f.isHeavy(int64(weight)) {
				workers[i].heavyLoad += int64(weight)
			}
		}
	}
	return f
}

// NewCountingFleet is for a fleet in which some workers balance by counting claims.
// The others must do the same, or each kind would undo the other's moves.
func NewCountingFleet(workers []Worker) *Fleet {
	for i := range workers {
		workers[i].Load, workers[i].Heaviest = workers[i].Claims*QuietWeight, nil
	}
	f := NewFleet(workers, 0)
	f.byCount = true
	return f
}

// Size is the number of workers.
func (f *Fleet) Size() int { return len(f.workers) }

// Has reports whether that worker takes claims.
func (f *Fleet) Has(id int32) bool { return f.find(id) != nil }

// CanRun reports whether any worker suits the claim.
func (f *Fleet) CanRun(claim Claim) bool { return f.best(claim, nil) != nil }

func (f *Fleet) find(id int32) *Worker {
	if i := slices.IndexFunc(f.workers, func(w Worker) bool { return w.ID == id }); i >= 0 {
		return &f.workers[i]
	}
	return nil
}

func (f *Fleet) weightOf(claim Claim) int64 {
	if f.byCount {
		return QuietWeight
	}
	return int64(claim.Weight)
}

func (f *Fleet) isHeavy(weight int64) bool { return weight >= f.heavyFrom }

// add counts a claim in, or out if sign is -1.
func (f *Fleet) add(w *Worker, weight, sign int64) {
	w.Claims, w.Load = w.Claims+sign, w.Load+sign*weight
	if f.isHeavy(weight) {
		w.heavyLoad += sign * weight
	}
}

// Meets reports whether sorted abilities cover the needs.
func Meets(abilities, needs []string) bool {
	for _, need := range needs {
		if _, found := slices.BinarySearch(abilities, need); !found {
			return false
		}
	}
	return true
}

// crowding is how many more of the siblings run on a than on b.
func crowding(a, b *Worker, siblings []int32) (more int) {
	for _, id := range siblings {
		switch id {
		case a.ID:
			more++
		case b.ID:
			more--
		}
	}
	return more
}

// best returns the worker that a claim should go to, or nil if none can run it.
func (f *Fleet) best(claim Claim, siblings []int32) (best *Worker) {
	heavy := f.isHeavy(f.weightOf(claim))
	isBetter := func(w *Worker) bool {
		if more := crowding(w, best, siblings); more != 0 {
			return more < 0
		}
		if heavy && w.heavyLoad != best.heavyLoad {
			return w.heavyLoad < best.heavyLoad
		}
		return w.Load < best.Load
	}
	for i := range f.workers {
		w := &f.workers[i]
		if (best == nil || isBetter(w)) && claim.CanRunOn(w.ID, w.Abilities) {
			best = w
		}
	}
	return best
}

// heaviestFirst returns the claims' indexes. Those that weigh the same keep their order.
func (f *Fleet) heaviestFirst(claims []Claim) []int {
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(f.weightOf(claims[b]), f.weightOf(claims[a])), a-b) })
	return order
}

// Place returns the id of the worker that should take each free claim, or 0 if none can.
func (f *Fleet) Place(free []Claim, siblings Siblings) []int32 {
	workers := make([]int32, len(free))
	for _, i := range f.heaviestFirst(free) {
		claim := free[i]
		if home := f.best(claim, siblings[claim.Subscriber]); home != nil {
			f.add(home, f.weightOf(claim), 1)
			workers[i] = home.ID
			siblings.set(claim.Subscriber, siblings[claim.Subscriber], home.ID)
		}
	}
	return workers
}
