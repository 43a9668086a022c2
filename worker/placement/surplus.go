package placement

import "slices"

// Traffic is measured, and so never exactly even. These are percentages of the
// part of a worker's load that comes from traffic.
const (
	// tolerance is how far a worker may be above its share before it hands anything over.
	tolerance = 8
	// leastGain is how much less a light claim's new worker must then have than its former had.
	leastGain = 3
	// leastHeavyGain is the same for a heavy claim, whose move more messages notice.
	leastHeavyGain = 10
)

// share is the load that a worker keeps when loads are even. Those with the most
// keep the odd claims, so that as few as possible move.
func (f *Fleet) share(me *Worker) int64 {
	var total, peers, ahead int64
	for _, other := range f.workers {
		// A busier worker may hold what nobody else can run, or what cannot be divided.
		if other.Load > me.Load && (!slices.Equal(other.Abilities, me.Abilities) || other.heaviest() > me.Load) {
			continue
		}
		total += other.Load
		peers++
		if other.Load > me.Load || other.Load == me.Load && other.ID < me.ID {
			ahead++
		}
	}
	claims := total / QuietWeight / peers
	if ahead < total/QuietWeight%peers {
		claims++
	}
	return max(claims*QuietWeight, me.heaviest())
}

func (w *Worker) heaviest() int64 {
	if len(w.Heaviest) == 0 {
		return 0
	}
	return int64(w.Heaviest[0])
}

// ofTraffic takes a percentage of the load beyond what quiet claims would weigh.
func (w *Worker) ofTraffic(percent int64) int64 {
	return (w.Load - w.Claims*QuietWeight) * percent / 100
}

// Surplus returns the indexes of the claims that a worker should hand over now, up to
// most. Among those that weigh the same, the first go first. Each has a strictly
// better home elsewhere, so none comes straight back.
func (f *Fleet) Surplus(id int32, held []Claim, siblings Siblings, most int) (moves []int) {
	me := f.find(id)
	share := f.share(me)
	overloaded := me.Load > share+me.ofTraffic(tolerance)
	for _, i := range f.heaviestFirst(held) {
		claim, weight := held[i], f.weightOf(held[i])
		others := slices.Clone(siblings[claim.Subscriber])
		if at := slices.Index(others, id); at >= 0 {
			others = slices.Delete(others, at, at+1)
		}
		// Handing over a light claim may overshoot the share, by a third of the claim at most.
		tooMuch := overloaded && 3*(me.Load-share) >= 2*weight
		sharesWithHeavy := f.isHeavy(weight) && me.heavyLoad > weight
		if !tooMuch && !sharesWithHeavy && !slices.Contains(others, id) {
			continue
		}
		home := f.best(claim, others)
		if home == nil || home == me {
			continue
		}
		switch {
		case crowding(home, me, others) < 0:
		case sharesWithHeavy && home.heavyLoad+weight <= me.heavyLoad*(100-leastHeavyGain)/100:
		case tooMuch && !f.isHeavy(weight) && home.Load+weight+me.ofTraffic(leastGain) < me.Load:
		default:
			continue
		}
		f.add(me, weight, -1)
		f.add(home, weight, 1)
		siblings.set(claim.Subscriber, others, home.ID)
		if moves = append(moves, i); len(moves) == most {
			break
		}
	}
	return moves
}
