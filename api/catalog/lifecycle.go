package catalog

import (
	"context"
	"encoding/json"

	"subfleet/api/wire"
	"subfleet/db"
)

// Start has the workers run a stopped subscriber. It does not wait for them.
func (c *Catalog) Start(ctx context.Context, actor, id string) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error { return e.startOrStop(ctx, id, true) })
}

// StopOptions are AMBSS's parameters of a stop.
type StopOptions struct {
	// CloseAfterBatch first finishes the messages that were fetched.
	CloseAfterBatch bool
	// CloseDurable also removes the position at the broker. It outranks the other.
	CloseDurable bool
}

// Stop has the workers stop a started subscriber, and keeps a paused one from
// being resumed. It does not wait for them.
func (c *Catalog) Stop(ctx context.Context, actor, id string, options StopOptions) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		switch {
		case options.CloseDurable:
			e.stops.StopMode = "durable"
		case options.CloseAfterBatch:
			e.stops.StopMode = "afterBatch"
		}
		return e.startOrStop(ctx, id, false)
	})
}

func (e *edit) startOrStop(ctx context.Context, id string, started bool) error {
	former, err := e.lockSubscriber(ctx, id, nil)
	switch {
	case err != nil:
		return err
	case started && former.row.Started:
		return refuse(WrongState, "%s is started already", named(KindSubscriber, id))
	case started:
		e.start(former, wire.Start)
	case former.row.Started, former.paused() && e.stops.StopMode == "":
		e.stop(former, wire.Stop)
	default:
		return refuse(WrongState, "%s is stopped already", named(KindSubscriber, id))
	}
	return nil
}

// desire is what the audit log keeps of a start or stop.
type desire struct {
	Started bool   `json:"started"`
	Mode    string `json:"mode,omitempty"`
}

func (e *edit) start(former stored, action wire.Action) {
	e.starts.Ids = append(e.starts.Ids, former.ID)
	e.record(wire.Change{Kind: KindSubscriber, ID: former.ID, Action: action, Starts: true}, toJSON(desire{}), toJSON(desire{Started: true}))
}

func (e *edit) stop(former stored, action wire.Action) {
	e.stops.Ids = append(e.stops.Ids, former.ID)
	e.record(wire.Change{Kind: KindSubscriber, ID: former.ID, Action: action},
		toJSON(desire{Started: former.row.Started}), toJSON(desire{Mode: e.stops.StopMode}))
}

// ending is why a subscriber is stopped. Every start and stop clears it.
type ending struct {
	Phase      string          `json:"phase"`
	Reason     string          `json:"reason"`
	ReasonCode wire.ReasonCode `json:"reasonCode"`
	// Set is the one that a pause was asked for. It is empty for the whole namespace.
	Set string `json:"set"`
}

func pauseOf(set string) json.RawMessage {
	return toJSON(ending{wire.PhaseStopped, "it is paused; a resume starts it again", wire.ReasonPaused, set})
}

// pauseInstead leaves to a resume the start of a stopped or new subscriber.
func (e *edit) pauseInstead(id string) {
	e.pauses.Ids = append(e.pauses.Ids, id)
	e.record(wire.Change{Kind: KindSubscriber, ID: id, Action: wire.Pause}, toJSON(desire{}), toJSON(desire{}))
}

func (s stored) paused() bool {
	var why ending
	return json.Unmarshal(s.row.Ending, &why) == nil && why.ReasonCode == wire.ReasonPaused
}

// Pause stops the started subscribers, or those of a set, and marks them for Resume.
func (c *Catalog) Pause(ctx context.Context, actor, set string, consent Consent) (wire.Report, error) {
	return c.changeEach(ctx, actor, wire.Pause, set, consent, func(e *edit, s stored) {
		if s.row.Started {
			e.stops.Ending = pauseOf(set)
			e.stop(s, wire.Pause)
		}
	})
}

// Resume starts the paused subscribers, or those of a set.
func (c *Catalog) Resume(ctx context.Context, actor, set string, consent Consent) (wire.Report, error) {
	return c.changeEach(ctx, actor, wire.Resume, set, consent, func(e *edit, s stored) {
		if s.paused() {
			e.start(s, wire.Resume)
		}
	})
}

func (c *Catalog) changeEach(
	ctx context.Context, actor string, action wire.Action, set string, consent Consent, change func(*edit, stored),
) (report wire.Report, err error) {
	take := unlocked
	if consent.DryRun {
		take = reading
	}
	err = c.write(ctx, actor, take, func(e *edit) error {
		ids, err := e.q.ListSubscriberIDs(ctx, db.ListSubscriberIDsParams{Namespace: e.namespace, ImportSet: set})
		if err != nil {
			return err
		}
		if set != "" && len(ids) == 0 {
			return notFound("subscriber in the set", set)
		}
		subscribers, err := e.lockSubscribers(ctx, ids)
		if err != nil {
			return err
		}
		for _, s := range subscribers {
			change(e, s)
		}
		p := plan{fingerprint: e.keys.Fingerprint(string(toJSON([]any{e.namespace, action, set, e.changes})))}
		report = wire.Report{DryRun: consent.DryRun, Changes: e.changes, Unchanged: len(subscribers) - len(e.changes)}
		if consent.DryRun {
			report.Plan = p.String()
		}
		return p.check(string(action), consent.Plan)
	})
	return report, err
}
