package worker

import (
	"cmp"
	"slices"
	"time"

	"subfleet/db"
)

// fleet is the workers that take claims, by id, with their loads. Its methods
// count the moves that they plan into those loads.
type fleet []db.ListWorkerLoadsRow

// holding is a claim that this worker could hand over.
type holding struct {
	key   claimKey
	needs []string
	since time.Time
}

func (f fleet) find(id int32) *db.ListWorkerLoadsRow {
	for i := range f {
		if f[i].ID == id {
			return &f[i]
		}
	}
	return nil
}

// compareHomes orders two workers as homes for a replica whose siblings run on the
// given workers: fewer siblings first, then fewer claims.
func compareHomes(a, b *db.ListWorkerLoadsRow, siblings []int32) int {
	balance := 0
	for _, id := range siblings {
		switch id {
		case a.ID:
			balance++
		case b.ID:
			balance--
		}
	}
	return cmp.Or(balance, cmp.Compare(a.Claims, b.Claims))
}

// best returns the worker that a replica should go to, or nil if none can run it.
func (f fleet) best(needs []string, siblings []int32) *db.ListWorkerLoadsRow {
	var best *db.ListWorkerLoadsRow
	for i := range f {
		if (best == nil || compareHomes(&f[i], best, siblings) < 0) && meets(f[i].Abilities, needs) {
			best = &f[i]
		}
	}
	return best
}

// meets reports whether sorted abilities cover the needs.
func meets(abilities, needs []string) bool {
	for _, need := range needs {
		if _, found := slices.BinarySearch(abilities, need); !found {
			return false
		}
	}
	return true
}

// placeAll returns the id of the worker that should take each claim, or 0.
func (f fleet) placeAll(free []db.ListFreeClaimsRow) []int32 {
	workers := make([]int32, len(free))
	var siblings []int32
	for i, claim := range free {
		if i == 0 || claim.SubscriberID != free[i-1].SubscriberID {
			siblings = slices.Clone(claim.SiblingWorkers)
		}
		if home := f.best(claim.Needs, siblings); home != nil {
			home.Claims++
			workers[i], siblings = home.ID, append(siblings, home.ID)
		}
	}
	return workers
}

// share is how many claims a worker keeps when loads are even. Those with the
// most keep the odd ones, so that as few as possible move.
func (f fleet) share(me *db.ListWorkerLoadsRow) int32 {
	var total, peers, ahead int32
	for _, other := range f {
		// A busier worker with other abilities may hold what nobody else can run.
		if other.Claims > me.Claims && !slices.Equal(other.Abilities, me.Abilities) {
			continue
		}
		total += other.Claims
		peers++
		if other.Claims > me.Claims || other.Claims == me.Claims && other.ID < me.ID {
			ahead++
		}
	}
	if ahead < total%peers {
		return total/peers + 1
	}
	return total / peers
}

// surplus returns the claims that a worker should hand over now: those beyond
// its share, and those that sit with a sibling while another worker has fewer.
// Each has a strictly better home elsewhere, so none comes straight back.
func (f fleet) surplus(id int32, held []holding, siblings map[string][]int32) []claimKey {
	me := f.find(id)
	share := f.share(me)
	// The newest go first, which leaves alone what has run for long.
	slices.SortFunc(held, func(a, b holding) int { return b.since.Compare(a.since) })
	var moves []claimKey
	for _, claim := range held {
		others := slices.Clone(siblings[claim.key.subscriber])
		if i := slices.Index(others, id); i >= 0 {
			others = slices.Delete(others, i, i+1)
		}
		overloaded, crowded := me.Claims > share, slices.Contains(others, id)
		if !overloaded && !crowded {
			continue
		}
		without := *me
		without.Claims--
		home := f.best(claim.needs, others)
		if home == nil || home == me {
			continue
		}
		if !overloaded {
			// Only fewer siblings count as better.
			without.Claims = home.Claims
		}
		if compareHomes(home, &without, others) >= 0 {
			continue
		}
		me.Claims--
		home.Claims++
		siblings[claim.key.subscriber] = append(others, home.ID)
		if moves = append(moves, claim.key); len(moves) == claimBatch {
			break
		}
	}
	return moves
}
