package catalog

import (
	"cmp"
	"context"
	"encoding/json"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message/charset"
)

// Redrive has the letters that the request selects delivered again, and returns
// the redrive's id.
func (c *Catalog) Redrive(ctx context.Context, actor, id string, request wire.RedriveRequest) (redrive int64, err error) {
	filter, err := c.EncodeFilter(ctx, id, request.Filter)
	if err != nil {
		return 0, err
	}
	action := letterAction{IDs: request.IDs[:min(len(request.IDs), maxAuditedIDs)], Filter: maskFilter(request.Filter), Rate: request.Rate}
	err = c.write(ctx, actor, unlocked, func(e *edit) (err error) {
		action.Redrive, action.Count, err = e.startRedrive(ctx, id, request, filter)
		e.audit("redrive", "subscribers/"+id, nil, toJSON(action))
		return err
	})
	return action.Redrive, err
}

// startRedrive refuses a request that names letters and gets none of them.
func (e *edit) startRedrive(ctx context.Context, id string, request wire.RedriveRequest, filter json.RawMessage) (redrive, total int64, err error) {
	// Redrives are created in turn, so that each sees which letters the others took.
	if _, err = e.lockSubscriber(ctx, id, nil); err != nil {
		return 0, 0, err
	}
	if err = e.q.PlanForManyLetters(ctx); err != nil {
		return 0, 0, err
	}
	if redrive, err = e.q.CreateRedrive(ctx, db.CreateRedriveParams{SubscriberID: id, Rate: request.Rate}); err != nil {
		return 0, 0, err
	}
	letters, err := e.q.ChooseDeadLetters(ctx, db.ChooseDeadLettersParams{RedriveID: redrive, SubscriberID: id, Filter: filter, Ids: request.IDs})
	if err != nil {
		return 0, 0, err
	}
	if request.IDs != nil && letters.Chosen == 0 {
		return 0, 0, noneChosen(id, request, letters.Matching)
	}
	if _, err = e.q.MarkNextLetters(ctx, redrive); err != nil {
		return 0, 0, err
	}
	return redrive, letters.Chosen, e.q.SetRedriveTotal(ctx, db.SetRedriveTotalParams{ID: redrive, Total: letters.Chosen})
}

func noneChosen(id string, request wire.RedriveRequest, taken int64) error {
	switch {
	case taken > 0 && len(request.IDs) == 1:
		return letterIsTaken(request.IDs[0])
	case taken > 0:
		return refuse(Conflict, "a running redrive has those of these dead letters that are left; wait for it, or cancel it")
	case request.Filter != wire.DeadLetterFilter{}:
		return refuse(NotFound, "%s has no dead letter with one of these ids that matches the filter", named(KindSubscriber, id))
	case len(request.IDs) == 1:
		return NoSuchLetter(id, request.IDs[0])
	}
	return refuse(NotFound, "%s has none of these dead letters; they may have been delivered or purged", named(KindSubscriber, id))
}

// resendAction is what the audit log keeps of a resend. The body is a payload, and stays out.
type resendAction struct {
	Redrive int64 `json:"redrive"`
	Letter  int64 `json:"letter"`
	Size    int   `json:"size"`
}

// Resend has a letter delivered with another body, and returns the id of the
// redrive that does so.
func (c *Catalog) Resend(ctx context.Context, actor, id string, letter int64, request wire.ResendRequest) (int64, error) {
	if (request.Body == nil) == (request.BodyBase64 == nil) {
		return 0, refuse(Invalid, "give either body or bodyBase64; a redrive delivers a letter as it is")
	}
	action := resendAction{Letter: letter}
	err := c.write(ctx, actor, unlocked, func(e *edit) (err error) {
		if action.Redrive, _, err = e.startRedrive(ctx, id, wire.RedriveRequest{IDs: []int64{letter}}, AnyLetter); err != nil {
			return err
		}
		resend := db.MakeResendParams{ID: action.Redrive, Letter: letter, Body: request.BodyBase64, Uncompressed: request.Body != nil}
		if request.Body != nil {
			if resend.Body, err = e.encodeCorrection(ctx, id, letter, *request.Body); err != nil {
				return err
			}
		}
		action.Size = len(resend.Body)
		e.audit("resend", "subscribers/"+id, nil, toJSON(action))
		return e.q.MakeResend(ctx, resend)
	})
	return action.Redrive, err
}

// encodeCorrection writes text in the character set in which the letter will be read.
func (e *edit) encodeCorrection(ctx context.Context, id string, letter int64, text string) ([]byte, error) {
	contentType, err := e.q.GetLetterContentType(ctx, letter)
	if err != nil {
		return nil, err
	}
	decoded, err := e.q.GetDecoderCharset(ctx, id)
	if err != nil {
		return nil, err
	}
	body, err := charset.Encode(cmp.Or(decoded, charset.Of(string(contentType))), text)
	if err != nil {
		return nil, refuse(Invalid, "body: %s", err)
	}
	return body, nil
}

// CancelRedrive ends a redrive, if it is running. The letters that it has not reached stay.
func (c *Catalog) CancelRedrive(ctx context.Context, actor, id string, redrive int64) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		cancelled, err := e.q.CancelRedrive(ctx, db.CancelRedriveParams{SubscriberID: id, ID: redrive})
		if cancelled > 0 {
			e.audit("cancel-redrive", "subscribers/"+id, nil, toJSON(map[string]int64{"redrive": redrive}))
		}
		return err
	})
}
