package routes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/db/ask"
)

const (
	// replicasTimeout is how long a worker may take to look into its memory.
	replicasTimeout = 10 * time.Second
	oldWorkerNote   = "a replica runs on a worker of an older release, which cannot be asked"
)

func (s *server) routeFind() {
	rest.Register(s.router, rest.Operation{
		Route: "GET " + subscriberPath + "/messages", ID: "findMessage", Tag: "Looking at messages", Slow: true,
		Summary: "Say where one message is",
	}, s.findMessage)
}

func (s *server) findMessage(ctx context.Context, in *struct {
	SubscriberID
	Message string `query:"id" required:"true" minLength:"1" maxLength:"4096" doc:"The message's id, as its handler gets it."`
},
) (*rest.Body[wire.Whereabouts], error) {
	if err := s.requireKnown(ctx, in.ID); err != nil {
		return nil, err
	}
	found, err := s.findStored(ctx, in.ID, in.Message)
	if err == nil && found.Place == "" {
		found, err = s.findLive(ctx, in.ID, in.Message)
	}
	if err == nil && found.InFlight != nil {
		err = s.catalog.AuditReading(ctx, actor(ctx), "read-in-flight", in.ID, catalog.Reading{Message: in.Message})
	}
	found.ID = in.Message
	return &rest.Body[wire.Whereabouts]{Body: found}, err
}

// findStored gives no Place if the message is neither parked nor a dead letter.
func (s *server) findStored(ctx context.Context, subscriber, messageID string) (wire.Whereabouts, error) {
	stored, err := s.queries.FindStoredMessage(ctx, db.FindStoredMessageParams{SubscriberID: subscriber, MessageID: []byte(messageID)})
	found := wire.Whereabouts{Parked: stored.Parked, DeadLetters: stored.DeadLetters}
	if len(found.Parked) > 0 {
		found.Place, found.Detail = wire.PlaceParked, "it waits in PostgreSQL, for a retry or behind a message of its key"
	} else if len(found.DeadLetters) > 0 {
		found.Place, found.Detail = wire.PlaceDeadLetter, "it was given up, and stays until it is redriven, resent or purged"
	}
	return found, err
}

// findLive ends with another look at what is stored. A message is stored before
// it leaves memory or is acknowledged, so one on its way there is not missed.
func (s *server) findLive(ctx context.Context, subscriber, messageID string) (wire.Whereabouts, error) {
	target, err := s.queries.GetSubscriberAsRun(ctx, subscriber)
	if errors.Is(err, pgx.ErrNoRows) {
		return unknownPlace("the subscriber is deleted, so its broker cannot be asked"), nil
	} else if err != nil {
		return wire.Whereabouts{}, err
	}
	question := wire.ReplicasQuestion{Subscriber: subscriber, MessageID: messageID}
	found, err := s.findInReplicas(ctx, question)
	if err != nil || found.InFlight != nil {
		return found, err
	}
	if found, err = s.findAtBroker(ctx, target, question); err != nil || found.InFlight != nil {
		return found, err
	}
	if stored, err := s.findStored(ctx, subscriber, messageID); err != nil || stored.Place != "" {
		return stored, err
	}
	return found, nil
}

// findInReplicas gives no Place if every worker answered that it lacks the message.
func (s *server) findInReplicas(ctx context.Context, question wire.ReplicasQuestion) (found wire.Whereabouts, err error) {
	workers, err := s.asker.Running(ctx, question.Subscriber)
	if err != nil {
		return found, err
	}
	asking, cancel := context.WithTimeout(ctx, replicasTimeout)
	defer cancel()
	for answer, err := range wire.AskReplicas.Ask(asking, s.asker, workers, question) {
		switch {
		case err != nil && answer.Worker.Name != "":
			found = unknownPlace("the worker %s, which may have it, could not be asked: %s", answer.Worker.Name, err)
		case err != nil && asking.Err() != nil && ctx.Err() == nil:
			found = unknownPlace("a worker that may have it did not answer in time")
		case err != nil:
			return found, err
		case answer.Value.InFlight != nil:
			answer.Value.InFlight.Worker, answer.Value.Detail = answer.Worker.Name, describeInFlight(answer.Value.InFlight)
			return answer.Value, nil
		case answer.Value.Place != "":
			return answer.Value, nil
		}
	}
	return found, nil
}

func describeInFlight(held *wire.InFlight) string {
	switch {
	case held.Calling:
		return "the handler has it now"
	case held.Blocking:
		return "it failed, and holds its key until it is tried again"
	}
	return "a worker has received it, and it waits for its turn or for the handler"
}

func (s *server) findAtBroker(ctx context.Context, target db.GetSubscriberAsRunRow, question wire.ReplicasQuestion) (wire.Whereabouts, error) {
	if target.Seeking {
		return unknownPlace("a seek is yet to move the subscriber's position"), nil
	}
	worker, err := s.catalog.WorkerToAsk(ctx, target.Needs, target.Config, false)
	if errors.Is(err, ask.ErrNoWorker) {
		return unknownPlace("it is neither parked nor a dead letter, and no active worker can ask the broker"), nil
	} else if err != nil {
		return wire.Whereabouts{}, err
	}
	asking, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	answer, failure := wire.AskBroker.AskOne(asking, s.asker, worker, wire.BrokerQuestion{
		Subscriber: question.Subscriber, MessageID: question.MessageID, Config: target.Config, Replicas: target.Replicas,
	})
	if failure != nil {
		answer = wire.BrokerAnswer{Place: wire.PlaceUnknown, Detail: "the broker could not be asked: " + failure.Error()}
	}
	found := wire.Whereabouts{Place: answer.Place, Detail: answer.Detail}
	if found.Place == wire.PlaceFinished {
		found.Detail += "; so it was delivered or filtered, unless its dead letter was purged, or a seek or startFrom passed over it"
		return found, nil
	}
	// The broker does not know what a worker holds, or has finished and cannot acknowledge yet.
	question.Lane, question.Offset = answer.Lane, answer.Offset
	if held, err := s.findInReplicas(ctx, question); err != nil || held.Place != "" {
		return held, err
	}
	if target.OnOldWorker && found.Place != wire.PlaceAbsent {
		return unknownPlace("%s, and %s", found.Detail, oldWorkerNote), nil
	}
	if found.Place == wire.PlaceUnknown {
		found.Detail = "it is not in flight, parked or a dead letter, and " + found.Detail
	}
	return found, nil
}

func unknownPlace(format string, args ...any) wire.Whereabouts {
	return wire.Whereabouts{Place: wire.PlaceUnknown, Detail: fmt.Sprintf(format, args...)}
}
