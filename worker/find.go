package worker

import (
	"context"
	"errors"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/drivers"
	"subfleet/worker/delivery"
)

// inFlightBodyBytes keeps a message, as JSON, within what can be sent.
const inFlightBodyBytes = 1 << 20

var places = map[drivers.Standing]wire.Place{
	drivers.Untold: wire.PlaceUnknown, drivers.Unacknowledged: wire.PlaceBroker, drivers.Passed: wire.PlaceFinished, drivers.Absent: wire.PlaceAbsent,
}

func (w *Worker) replicasOf(subscriber string) []*replica {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []*replica
	for key, r := range w.replicas {
		if key.subscriber == subscriber {
			found = append(found, r)
		}
	}
	return found
}

// findInReplicas answers with no Place if this worker knows nothing of the message.
func (w *Worker) findInReplicas(_ context.Context, question wire.ReplicasQuestion, send func(wire.Whereabouts) error) error {
	for _, r := range w.replicasOf(question.Subscriber) {
		engine := r.runningEngine()
		if engine == nil {
			continue
		}
		if held, found := engine.Find(func(id string) bool { return db.CleanText(id) == question.MessageID }); found {
			return send(wire.Whereabouts{Place: wire.PlaceInFlight, InFlight: r.showHeld(held)})
		}
		if question.Lane != "" && engine.AwaitsAcknowledgement(question.Lane, question.Offset) {
			return send(wire.Whereabouts{Place: wire.PlaceFinished, Detail: "it is finished, and is acknowledged once the earlier messages of its partition are"})
		}
	}
	return send(wire.Whereabouts{})
}

func (r *replica) showHeld(held delivery.Held) *wire.InFlight {
	shown := &wire.InFlight{
		Replica: r.key.replica, Time: held.Received, Calling: held.Calling, Blocking: held.Blocking, OrderingKey: db.CleanText(held.Key),
		Cause: r.scrub(held.Cause), Detail: r.scrub(held.Detail), Attempts: held.Attempts, AttemptLog: []wire.Attempt{},
		Sample: wire.NewSample(&held.Message, inFlightBodyBytes),
	}
	if !held.RetryAt.IsZero() && !held.Calling {
		shown.RetryAt = &held.RetryAt
	}
	for _, attempt := range held.AttemptLog {
		attempt.Answer = r.scrub(attempt.Answer)
		shown.AttemptLog = append(shown.AttemptLog, attempt)
	}
	return shown
}

func (w *Worker) findAtBroker(ctx context.Context, question wire.BrokerQuestion, send func(wire.BrokerAnswer) error) error {
	var hidden secrets
	found, err := w.askFinder(ctx, question, &hidden)
	if err != nil {
		return errors.New(hidden.scrub(err.Error()))
	}
	return send(wire.BrokerAnswer{Place: places[found.Standing], Detail: hidden.scrub(found.Detail), Lane: found.Lane, Offset: found.Offset})
}

func (w *Worker) askFinder(ctx context.Context, question wire.BrokerQuestion, hidden *secrets) (found drivers.Finding, err error) {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	plan, err := w.load(question.Config, map[string]string{})
	if err != nil {
		return found, err
	}
	hidden.add(plan.Secrets)
	finder, finds := plan.Broker.(drivers.Finder)
	if !finds {
		return drivers.Untold.Because("%s cannot be asked about one message", plan.Factory.Title), nil
	}
	if plan.Confinement, err = w.readConfinement(ctx, question.Subscriber); err != nil {
		return found, err
	}
	sub := w.subscription(plan, question.Subscriber, 0, question.Replicas, w.Log.With("subscriber", question.Subscriber))
	err = callDriver(sub.Log, func() (err error) {
		found, err = finder.Find(ctx, sub, question.MessageID)
		return err
	})
	return found, err
}
