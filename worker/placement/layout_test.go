package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
)

// mostMoves is how many claims a worker takes or hands over at once.
const mostMoves = 500

// layout stands for the tables, and does with this package what workers do.
type layout struct {
	// abilities has an entry for each worker. A worker's id is its index plus one.
	abilities [][]string
	claims    []Claim
	// owners has each claim's worker, or 0.
	owners []int32
	// counting makes it a fleet with workers that only count claims.
	counting bool
}

func newLayout(workers int) *layout { return &layout{abilities: make([][]string, workers)} }

func (l *layout) add(claim Claim) {
	claim.Weight = cmp.Or(claim.Weight, QuietWeight)
	l.claims, l.owners = append(l.claims, claim), append(l.owners, 0)
}

func (l *layout) read() (workers []Worker, total int64) {
	for i, abilities := range l.abilities {
		workers = append(workers, Worker{ID: int32(i + 1), Abilities: abilities})
	}
	for i, claim := range l.claims {
		if total += int64(claim.Weight); l.owners[i] == 0 {
			continue
		}
		w := &workers[l.owners[i]-1]
		if w.Claims, w.Load = w.Claims+1, w.Load+int64(claim.Weight); claim.Weight > QuietWeight {
			w.Heaviest = append(w.Heaviest, claim.Weight)
		}
	}
	for i := range workers {
		slices.SortFunc(workers[i].Heaviest, func(a, b int32) int { return cmp.Compare(b, a) })
		workers[i].Heaviest = workers[i].Heaviest[:min(32, len(workers[i].Heaviest))]
	}
	return workers, total
}

func (l *layout) fleetOf(workers []Worker, total int64) *Fleet {
	if l.counting {
		return NewCountingFleet(slices.Clone(workers))
	}
	return NewFleet(slices.Clone(workers), total)
}

// siblings leaves out the claims without a subscriber, which stand for those of one replica.
func (l *layout) siblings() Siblings {
	siblings := Siblings{}
	for i, claim := range l.claims {
		if claim.Subscriber == "" {
			continue
		}
		workers := siblings[claim.Subscriber]
		if l.owners[i] != 0 {
			workers = append(workers, l.owners[i])
		}
		siblings[claim.Subscriber] = workers
	}
	return siblings
}

func (l *layout) placeFree() {
	var free []int
	for i, owner := range l.owners {
		if owner == 0 {
			free = append(free, i)
		}
	}
	fleet, siblings := l.fleetOf(l.read()), l.siblings()
	for batch := range slices.Chunk(free, mostMoves) {
		for i, worker := range fleet.Place(l.pick(batch), siblings) {
			l.owners[batch[i]] = worker
		}
	}
}

func (l *layout) pick(indexes []int) []Claim {
	claims := make([]Claim, len(indexes))
	for i, index := range indexes {
		claims[i] = l.claims[index]
	}
	return claims
}

// shed has all workers hand over at once, each unaware of the others, and counts the moves.
func (l *layout) shed() (moves int) {
	held := make([][]int, len(l.abilities)+1)
	for i, owner := range l.owners {
		held[owner] = append(held[owner], i)
	}
	workers, total := l.read()
	siblings := l.siblings()
	for _, w := range workers {
		for _, i := range l.fleetOf(workers, total).Surplus(w.ID, l.pick(held[w.ID]), maps.Clone(siblings), mostMoves) {
			l.owners[held[w.ID][i]] = 0
			moves++
		}
	}
	l.placeFree()
	return moves
}

func (l *layout) balance(t require.TestingT) (moves, rounds int) {
	for ; rounds < 50; rounds++ {
		moved := l.shed()
		if moves += moved; moved == 0 {
			return moves, rounds
		}
	}
	require.Fail(t, "claims keep moving")
	return moves, rounds
}

func (l *layout) counts() (counts []int64) {
	workers, _ := l.read()
	for _, worker := range workers {
		counts = append(counts, worker.Claims)
	}
	return counts
}
