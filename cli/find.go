package cli

import (
	"context"

	"subfleet/api/wire"
)

type findCommand struct {
	subscriberArgument
	Message string `arg:"" help:"The message's id, as its handler gets it."`
}

func (c *findCommand) Run(ctx context.Context, s *Session) error {
	return sendAndShow(ctx, s, get(subscribers, c.Subscriber, "messages").with("id", c.Message), func(t *table, found wire.Whereabouts) {
		t.field("Place", string(found.Place))
		t.field("Detail", found.Detail)
		for _, parked := range found.Parked {
			t.field("Parked as", number(parked))
		}
		for _, letter := range found.DeadLetters {
			t.field("Dead letter", number(letter))
		}
		if held := found.InFlight; held != nil {
			t.field("Worker", held.Worker)
			t.field("Received", clock(held.Time))
			t.field("Ordering key", held.OrderingKey)
			t.field("Cause", held.Cause)
			t.field("Answer", held.Detail)
			t.field("Attempts", number(held.Attempts))
			describeStored(t, held.StoredMessage, held.AttemptLog)
		}
	})
}
