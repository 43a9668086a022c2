// Package window counts Kafka records, and sums their numbers, in windows of
// time that the reporting schema shows.
//
// Each window keeps the last offset that it has counted of each partition, in
// the transaction that counts. So a record that comes again is not counted again.
package window

import (
	"context"
	"errors"
	"strings"
	"time"

	"subfleet/db"
	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Kind is the window handler.
var Kind = handlers.Kind{Name: "window", Title: "Window", NewConfig: func() handlers.Config { return new(Config) }}

const pruneInterval = 10 * time.Minute

var noUsableTime = handlers.Result{Outcome: handlers.Rejected, Cause: "no usable time", Detail: "the record's time is not between 1970 and 9999"}

// Config is handler.window.
type Config struct {
	Size      setting.Duration `json:"size" required:"true" min:"1ms" max:"8784h" doc:"The length of a window, in whole milliseconds. Windows begin at its multiples since 1970."`
	Retention setting.Duration `json:"retention" default:"720h" min:"1m" max:"876000h" doc:"How long a window is kept after its last record came."`
}

// Check implements setting.Checker.
func (c *Config) Check() (problems setting.Problems) {
	if c.Size.Std()%time.Millisecond != 0 {
		problems.Add("size", "must be whole milliseconds")
	}
	return problems
}

// Traits implements handlers.Config.
func (*Config) Traits() handlers.Traits {
	return handlers.Traits{BatchMessages: 1000, KafkaInOrder: true}
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	return &handler{config: c, env: env}, nil
}

// handler gets one call at a time, since the ordering is strict.
type handler struct {
	config   *Config
	env      handlers.Env
	prunedAt time.Time
}

// slot is one partition's part of one window.
type slot struct {
	startMillis int64
	source      string
}

type record struct {
	// offset is -1 for a dead letter that is redriven, and so was never counted.
	offset  int64
	payload []byte
}

func (*handler) Close(context.Context) error { return nil }

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	ctx, cancel := context.WithDeadline(ctx, call.Deadline)
	defer cancel()
	var slots []slot
	records := map[slot][]record{}
	for i, msg := range call.Messages {
		at, r, valid := h.place(msg)
		if !valid {
			call.Results[i] = noUsableTime
			continue
		}
		if records[at] == nil {
			slots = append(slots, at)
		}
		records[at] = append(records[at], r)
	}
	err := db.InTransaction(ctx, h.env.Database, func(queries *db.Queries) error {
		for _, at := range slots {
			if err := h.count(ctx, queries, at, records[at]); err != nil {
				return err
			}
		}
		return h.prune(ctx, queries)
	})
	result := handlers.Result{Outcome: handlers.Done}
	if errors.Is(ctx.Err(), context.Canceled) && err != nil {
		result = handlers.Result{Outcome: handlers.Interrupted, Cause: "interrupted"}
	} else if err != nil {
		result = handlers.Result{Outcome: handlers.Unavailable, Cause: "not stored", Detail: err.Error()}
	}
	for i := range call.Results {
		if call.Results[i].Outcome != handlers.Rejected {
			call.Results[i] = result
		}
	}
}

// place reads the id, which Kafka's driver writes as TOPIC/PARTITION/OFFSET.
func (h *handler) place(msg *message.Decoded) (at slot, r record, valid bool) {
	cut := strings.LastIndexByte(msg.ID, '/')
	r = record{offset: msg.Receipt.Offset, payload: msg.Payload}
	if msg.Redriven {
		r.offset = -1
	}
	millis, year := msg.Time.UnixMilli(), msg.Time.UTC().Year()
	at = slot{startMillis: millis - millis%h.config.Size.Std().Milliseconds(), source: msg.ID[:max(cut, 0)]}
	return at, r, year >= 1970 && year <= 9999
}

func (h *handler) count(ctx context.Context, queries *db.Queries, at slot, records []record) error {
	start := time.UnixMilli(at.startMillis)
	window, err := queries.LockWindow(ctx, db.LockWindowParams{
		SubscriberID: h.env.Subscriber, StartsAt: start, EndsAt: start.Add(h.config.Size.Std()), Source: at.source,
		// Rounded, so that most updates leave the index alone.
		KeepUntil: time.Now().Add(h.config.Retention.Std() + time.Minute).Truncate(time.Minute),
	})
	if err != nil {
		return err
	}
	added := db.AddToWindowParams{ID: window.ID, LastOffset: window.LastOffset}
	for _, r := range records {
		if r.offset < 0 || r.offset > window.LastOffset {
			added.Events, added.LastOffset = added.Events+1, max(added.LastOffset, r.offset)
			for _, n := range numbersOf(r.payload) {
				added.Fields, added.Numbers = append(added.Fields, n.field), append(added.Numbers, n.digits)
			}
		}
	}
	return queries.AddToWindow(ctx, added)
}

func (h *handler) prune(ctx context.Context, queries *db.Queries) error {
	if time.Since(h.prunedAt) < pruneInterval {
		return nil
	}
	removed, err := queries.PruneWindows(ctx)
	if removed == 0 {
		h.prunedAt = time.Now()
	}
	return err
}
