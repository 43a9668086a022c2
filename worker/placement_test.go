package worker

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/db"
)

// layout says which worker holds each claim.
type layout struct {
	abilities map[int32][]string
	needs     map[string][]string
	owners    map[claimKey]int32
}

func (l layout) fleet() fleet {
	var workers fleet
	for _, id := range slices.Sorted(maps.Keys(l.abilities)) {
		workers = append(workers, db.ListWorkerLoadsRow{ID: id, Abilities: l.abilities[id]})
	}
	for _, owner := range l.owners {
		workers.find(owner).Claims++
	}
	return workers
}

func (l layout) siblings() map[string][]int32 {
	siblings := map[string][]int32{}
	for key, owner := range l.owners {
		siblings[key.subscriber] = append(siblings[key.subscriber], owner)
	}
	return siblings
}

func (l layout) place(keys []claimKey) {
	slices.SortFunc(keys, func(a, b claimKey) int { return slices.Compare([]byte(a.subscriber), []byte(b.subscriber)) })
	for _, key := range keys {
		delete(l.owners, key)
	}
	siblings := l.siblings()
	var free []db.ListFreeClaimsRow
	for _, key := range keys {
		free = append(free, db.ListFreeClaimsRow{
			SubscriberID: key.subscriber, Replica: key.replica, Needs: l.needs[key.subscriber], SiblingWorkers: siblings[key.subscriber],
		})
	}
	for i, worker := range l.fleet().placeAll(free) {
		if worker != 0 {
			l.owners[keys[i]] = worker
		}
	}
}

// balance has all workers shed at once, round after round, and counts the moves.
func (l layout) balance(t require.TestingT) (moves int) {
	for range 50 {
		var shed []claimKey
		for id := range l.abilities {
			var held []holding
			for key, owner := range l.owners {
				if owner == id {
					held = append(held, holding{key: key, needs: l.needs[key.subscriber]})
				}
			}
			slices.SortFunc(held, func(a, b holding) int { return slices.Compare(fmt.Append(nil, a.key), fmt.Append(nil, b.key)) })
			shed = append(shed, l.fleet().surplus(id, held, l.siblings())...)
		}
		if len(shed) == 0 {
			return moves
		}
		moves += len(shed)
		l.place(shed)
	}
	require.Fail(t, "claims keep moving")
	return moves
}

func (l layout) loads() (loads []int32) {
	for _, worker := range l.fleet() {
		loads = append(loads, worker.Claims)
	}
	return loads
}

func newLayout(workers int32) layout {
	l := layout{abilities: map[int32][]string{}, needs: map[string][]string{}, owners: map[claimKey]int32{}}
	for id := range workers {
		l.abilities[id+1] = nil
	}
	return l
}

func TestJoiningWorkersGetTheirShareByTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, joining := rapid.Int32Range(1, 6).Draw(t, "workers"), rapid.Int32Range(1, 3).Draw(t, "joining")
		l := newLayout(before)
		keys := make([]claimKey, rapid.IntRange(0, 200).Draw(t, "subscribers"))
		for i := range keys {
			keys[i].subscriber = fmt.Sprint("s", i)
		}
		l.place(keys)
		require.Zero(t, l.balance(t), "a fresh placement is even")

		for id := range joining {
			l.abilities[100+id] = nil
		}
		moves := l.balance(t)
		loads := l.loads()
		assert.LessOrEqual(t, slices.Max(loads)-slices.Min(loads), int32(1))
		var gained int32
		for _, load := range loads[before:] {
			gained += load
		}
		assert.EqualValues(t, gained, moves)
	})
}

func TestBalancingEndsWithReplicasSpreadOverAbleWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLayout(1)
		l.abilities[1] = []string{"pool:a", "program:b"}
		wants := rapid.SampledFrom([][]string{nil, nil, {"pool:a"}, {"program:b"}})
		var keys []claimKey
		for i := range rapid.IntRange(1, 25).Draw(t, "subscribers") {
			id := fmt.Sprint("s", i)
			l.needs[id] = wants.Draw(t, "needs")
			for replica := range rapid.Int32Range(1, 4).Draw(t, "replicas") {
				keys = append(keys, claimKey{id, replica})
			}
		}
		l.place(keys)
		for id := range rapid.Int32Range(1, 4).Draw(t, "joining") {
			l.abilities[2+id] = wants.Draw(t, "abilities")
		}
		l.balance(t)

		require.Len(t, l.owners, len(keys))
		for subscriber, owners := range l.siblings() {
			var counts []int
			for id, abilities := range l.abilities {
				count := len(slices.DeleteFunc(slices.Clone(owners), func(owner int32) bool { return owner != id }))
				if meets(abilities, l.needs[subscriber]) {
					counts = append(counts, count)
				} else {
					assert.Zero(t, count, "%s runs on a worker that cannot run it", subscriber)
				}
			}
			assert.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "%s is not spread", subscriber)
		}
	})
}
