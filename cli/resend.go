package cli

import (
	"context"
	"io"
	"os"

	"subfleet/api/wire"
)

type resendCommand struct {
	subscriberArgument
	Letter int64   `arg:"" help:"The dead letter's id."`
	Body   *string `env:"-" required:"" xor:"body" placeholder:"TEXT" help:"The corrected body as text."`
	File   string  `env:"-" required:"" xor:"body" short:"f" placeholder:"PATH" help:"A file with its exact bytes, as 'dead-letters show --body' writes them; - is standard input."`
	Wait   bool    `default:"true" negatable:"" help:"Wait for the outcome."`
}

func (c *resendCommand) Run(ctx context.Context, s *Session) error {
	request := wire.ResendRequest{Body: c.Body}
	var err error
	if c.File == "-" {
		request.BodyBase64, err = io.ReadAll(s.in)
	} else if c.Body == nil {
		request.BodyBase64, err = os.ReadFile(c.File)
	}
	if err != nil {
		return failf(exitInvalid, "reading the corrected body: %s", err)
	}
	answer, err := sendJSON(ctx, s, post(subscribers, c.Subscriber, "dead-letters", number(c.Letter), "resend"), request)
	if err != nil {
		return err
	}
	return followStarted(ctx, s, c.subscriberArgument, answer, c.Wait)
}
