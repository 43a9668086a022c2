package redis

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"subfleet/drivers"
)

// A marker is a consumer of the group that reads nothing, and says something by
// its name. It needs no key or right of its own, and it vanishes with the stream.
//
// The fleet's marker keeps another fleet out for as long as it is touched. The
// generation's marker shows that the stream and the group are still the same
// ones: a stream that is made again may use the old entry ids for new entries.

const (
	// markerInterval is how often a running replica touches its markers.
	markerInterval = 5 * time.Second
	// fleetGoneAfter is how long a fleet's marker counts once it is left alone.
	fleetGoneAfter = 3 * markerInterval
	// generationMark comes before the generation in a message's id.
	generationMark = "@"
)

// idSuffixOf is what the ids of a generation's messages end with. Those of the first have nothing there.
func idSuffixOf(generation int) string {
	if generation <= 1 {
		return ""
	}
	return generationMark + strconv.Itoa(generation)
}

func (g group) fleetPrefix() string      { return g.sub.DurableName() + ":fleet:" }
func (g group) fleetMarker() string      { return g.fleetPrefix() + g.sub.Fleet.ID }
func (g group) generationPrefix() string { return g.sub.DurableName() + ":generation:" }

func (g group) isOtherFleet(consumer string) bool {
	return strings.HasPrefix(consumer, g.fleetPrefix()) && consumer != g.fleetMarker()
}

func (g group) otherFleetAmong(consumers map[string]groupConsumer) bool {
	for name, consumer := range consumers {
		if g.isOtherFleet(name) && consumer.idle < fleetGoneAfter {
			return true
		}
	}
	return false
}

func (g group) refuseOtherFleet(ctx context.Context) error {
	consumers, err := g.consumers(ctx)
	if g.otherFleetAmong(consumers) {
		return drivers.ErrOtherFleet
	}
	return err
}

// touchMarkers creates the markers or resets their idle time, by reading beyond
// the last possible entry. Unlike XGROUP CREATECONSUMER that works at maxmemory,
// and NOACK makes Redis pass a new consumer on to its replicas.
func (r *reader) touchMarkers(ctx context.Context) error {
	beyond := entryID{math.MaxUint64, math.MaxUint64}.previous().String()
	pipeline := r.master.Pipeline()
	for _, marker := range r.markers {
		pipeline.Do(ctx, "xreadgroup", "group", r.name, marker, "noack", "streams", r.stream, beyond)
	}
	return runPipeline(ctx, pipeline)
}

// generation is what a subscriber's note holds about one stream.
type generation struct {
	// Number counts from 1, and grows each time that the group is found missing.
	Number int       `json:"number"`
	Began  time.Time `json:"began"`
	// Newest is the id of the newest entry that the subscriber saw before it closed.
	Newest string `json:"newest,omitempty"`
}

// generationsNote names the note that holds a group's generations, by stream.
func generationsNote(group string) string { return "redis-generations/" + group }

// join makes sure that the group exists and is this fleet's, and returns its
// generation. former is the one noted last, and zero if there is none. If the
// note could not be read, noteErr says why; a marked group does not need it.
func (r *reader) join(ctx context.Context, former generation, noteErr error) (generation, error) {
	consumers, err := r.consumers(ctx)
	if err != nil {
		return former, err
	} else if r.otherFleetAmong(consumers) {
		return former, drivers.ErrOtherFleet
	}
	number := 0
	for name := range consumers {
		if digits, marks := strings.CutPrefix(name, r.generationPrefix()); marks {
			marked, _ := strconv.Atoi(digits)
			number = max(number, marked)
		} else if r.isOtherFleet(name) {
			// After a restart of Redis it would look alive again.
			if err := r.master.XGroupDelConsumer(ctx, r.stream, r.name, name).Err(); err != nil {
				return former, err
			}
		}
	}
	if number == 0 {
		if number = former.Number + 1; noteErr != nil {
			return former, noteErr
		}
	}
	if consumers == nil {
		err = r.createAfter(ctx, former)
	} else {
		err = r.returnFromTheFuture(ctx)
	}
	r.markers = []string{r.fleetMarker(), r.generationPrefix() + strconv.Itoa(number)}
	r.idSuffix = idSuffixOf(number)
	if number == former.Number {
		return former, err
	}
	return generation{Number: number, Began: time.Now()}, err
}

// createAfter makes the group. If it replaces one, startFrom: latest does not
// mean now, which would pass over the first entries of a stream that was made again.
func (r *reader) createAfter(ctx context.Context, former generation) error {
	at := r.topic.StartFrom
	if former.Number > 0 && at == drivers.Latest {
		stream, err := r.describeStream(ctx)
		if err != nil {
			return err
		}
		if at = drivers.Earliest; !stream.last.time(time.Now()).IsZero() {
			at = drivers.Position(former.Began.Format(time.RFC3339Nano))
		}
	}
	return r.create(ctx, at)
}

func (r *reader) reportNewGeneration() {
	r.sub.Events.Gap(0, fmt.Sprintf("the stream %q or its group was removed, with any entries that were waiting", r.stream))
}
