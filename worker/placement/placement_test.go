package placement

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var anyWeight = rapid.OneOf(rapid.Just[int32](QuietWeight), rapid.Int32Range(QuietWeight, 100), rapid.Int32Range(100, 100_000))

func TestJoiningWorkersGetTheirShareByTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := rapid.IntRange(1, 6).Draw(t, "workers")
		l := newLayout(before)
		// Beside workers that count claims, traffic must make no difference.
		l.counting = rapid.Bool().Draw(t, "counting")
		for range rapid.IntRange(0, 200).Draw(t, "subscribers") {
			var claim Claim
			if l.counting {
				claim.Weight = anyWeight.Draw(t, "weight")
			}
			l.add(claim)
		}
		l.placeFree()
		require.Zero(t, l.shed(), "a fresh placement is even")

		l.abilities = append(l.abilities, make([][]string, rapid.IntRange(1, 3).Draw(t, "joining"))...)
		moves, _ := l.balance(t)
		counts := l.counts()
		assert.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), int64(1))
		var gained int64
		for _, count := range counts[before:] {
			gained += count
		}
		assert.EqualValues(t, gained, moves)
	})
}

func TestBalancingEndsWithReplicasSpreadOverSuitableWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLayout(1)
		l.abilities[0] = []string{"pool:a", "program:b"}
		wants := rapid.SampledFrom([][]string{nil, nil, {"pool:a"}, {"program:b"}})
		for i := range rapid.IntRange(1, 25).Draw(t, "subscribers") {
			claim, forbidden := Claim{Subscriber: fmt.Sprint("s", i), Needs: wants.Draw(t, "needs")}, rapid.Int32Range(2, 9).Draw(t, "forbidden on")
			claim.AllowedOn = func(worker int32) bool { return worker != forbidden }
			for range rapid.IntRange(1, 4).Draw(t, "replicas") {
				claim.Weight = anyWeight.Draw(t, "weight")
				l.add(claim)
			}
		}
		l.placeFree()
		for range rapid.IntRange(1, 4).Draw(t, "joining") {
			l.abilities = append(l.abilities, wants.Draw(t, "abilities"))
		}
		l.balance(t)

		require.NotContains(t, l.owners, int32(0))
		siblings := l.siblings()
		for _, claim := range l.claims {
			var counts []int
			for i, abilities := range l.abilities {
				id := int32(i + 1)
				count := len(slices.DeleteFunc(slices.Clone(siblings[claim.Subscriber]), func(owner int32) bool { return owner != id }))
				if Meets(abilities, claim.Needs) && claim.AllowedOn(id) {
					counts = append(counts, count)
				} else {
					assert.Zero(t, count, "%s runs on a worker that cannot run it", claim.Subscriber)
				}
			}
			assert.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "%s is not spread", claim.Subscriber)
		}
	})
}

func TestTwoBusySubscribersPartWhateverElseTheWorkersRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := newLayout(rapid.IntRange(2, 5).Draw(t, "workers"))
		for range rapid.IntRange(0, 50).Draw(t, "quiet") {
			l.add(Claim{})
		}
		l.placeFree()
		for range 2 {
			l.claims, l.owners = append(l.claims, Claim{Weight: rapid.Int32Range(200, 600).Draw(t, "weight")}), append(l.owners, 1)
		}
		l.balance(t)
		assert.NotEqual(t, l.owners[len(l.owners)-1], l.owners[len(l.owners)-2])
	})
}
