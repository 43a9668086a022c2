package catalog

import (
	"context"
	"encoding/json"

	"github.com/sourcegraph/conc/iter"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// stored is a subscriber's row, with its document parsed.
type stored struct {
	*spec.Subscriber
	row db.Subscriber
}

func parseRows(rows []db.Subscriber, err error) ([]stored, error) {
	if err != nil {
		return nil, err
	}
	return iter.MapErr(rows, func(row *db.Subscriber) (stored, error) {
		subscriber, err := spec.StoredSubscriber(row.Document)
		if err == nil {
			subscriber.PlaceIn(spec.NamespaceOf(row.ID))
		}
		return stored{subscriber, *row}, err
	})
}

func (e *edit) lockSubscribers(ctx context.Context, ids []string) ([]stored, error) {
	return parseRows(e.q.LockSubscribers(ctx, ids))
}

func (e *edit) lockSubscriber(ctx context.Context, id string, ifMatch Precondition) (stored, error) {
	found, err := e.lockSubscribers(ctx, validIDs(id))
	if err != nil {
		return stored{}, err
	}
	if len(found) == 0 {
		return stored{}, notFound(KindSubscriber, id)
	}
	return found[0], ifMatch.check(KindSubscriber, id, found[0].row.Revision)
}

// deduce accepts one subscriber against the stored configurations.
func (e *edit) deduce(ctx context.Context, given *spec.Subscriber, formerConfig json.RawMessage, dropInherited bool) (*spec.Deduced, error) {
	if err := e.readReferenced(ctx, given.References); err != nil {
		return nil, err
	}
	deduced, problems := e.accept(given, formerConfig, dropInherited)
	return deduced, invalid(named(KindSubscriber, given.ID), problems.Err())
}

// CreateSubscriber stores the JSON in body, and returns its id.
func (c *Catalog) CreateSubscriber(ctx context.Context, actor string, body []byte) (id string, err error) {
	given, err := spec.ParseSubscriber(body, unnamed(ctx))
	if err == nil {
		err = checkNotCallback(given.ID).Err()
	}
	if err != nil {
		return "", invalid("the subscriber", err)
	}
	return given.ID, c.write(ctx, actor, shared, func(e *edit) error {
		// Asked first, since a copy of a read would be refused for its masks.
		if existing, err := e.q.ReadSubscribers(ctx, []string{given.ID}); err != nil {
			return err
		} else if len(existing) > 0 {
			return refuse(Conflict, "%s exists already", named(KindSubscriber, given.ID))
		}
		deduced, err := e.deduce(ctx, given, nil, false)
		if err != nil {
			return err
		}
		return e.createSubscriber(deduced)
	})
}

// UpdateSubscriber replaces one, leaving out what equals the inherited value and
// was not its own before. It neither starts nor stops it.
func (c *Catalog) UpdateSubscriber(ctx context.Context, actor, id string, body []byte, options UpdateOptions) error {
	return c.write(ctx, actor, shared, func(e *edit) error {
		former, err := e.lockForUpdate(ctx, id, options)
		if err != nil {
			return err
		}
		return e.updateSubscriber(ctx, former, body, true)
	})
}

func (e *edit) lockForUpdate(ctx context.Context, id string, options UpdateOptions) (stored, error) {
	former, err := e.lockEditableSubscriber(ctx, id, options.IfMatch)
	if err == nil && former.row.Started && !options.Restart {
		err = refuse(WrongState, "%s is started; stop it, or ask for restart=true", named(KindSubscriber, id))
	}
	return former, err
}

func (e *edit) updateSubscriber(ctx context.Context, former stored, body []byte, dropInherited bool) error {
	given, err := spec.ParseSubscriber(body, former.ID)
	if err == nil && given.Desired != nil {
		err = setting.Problems{{Path: "desired", Cause: "is for files; an edit neither starts nor stops a subscriber"}}
	}
	if err != nil {
		return invalid(named(KindSubscriber, former.ID), err)
	}
	given.KeepPinsOf(former.Subscriber)
	deduced, err := e.deduce(ctx, given, former.row.Config, dropInherited)
	if err != nil {
		return err
	}
	_, err = e.editSubscriber(deduced, former, true)
	return err
}

// Validated is a subscriber that could be stored.
type Validated struct {
	ID string
	// Document is deduced, with its secrets masked.
	Document json.RawMessage
	// Probe is the task that has a worker test its connection.
	Probe    db.CreateTaskParams
	Warnings []wire.Warning
}

// Validate checks body as a create would or, if its id exists, an update. It
// stores nothing.
func (c *Catalog) Validate(ctx context.Context, body []byte) (Validated, error) {
	given, err := spec.ParseSubscriber(body, unnamed(ctx))
	if err != nil {
		return Validated{}, invalid("the subscriber", err)
	}
	var validated Validated
	err = c.write(ctx, "", reading, func(e *edit) (err error) {
		validated, err = e.validate(ctx, given)
		return err
	})
	return validated, err
}

func (e *edit) validate(ctx context.Context, given *spec.Subscriber) (Validated, error) {
	existing, err := e.q.ReadSubscribers(ctx, []string{given.ID})
	if err != nil {
		return Validated{}, err
	}
	var formerConfig json.RawMessage
	if len(existing) > 0 {
		formerConfig = existing[0].Config
	}
	deduced, err := e.deduce(ctx, given, formerConfig, formerConfig != nil)
	if err != nil {
		return Validated{}, err
	}
	warnings, err := e.warnings(ctx)
	if err != nil {
		return Validated{}, err
	}
	document, err := deduced.MaskedWith(deduced.Config, nil)
	return Validated{ID: given.ID, Document: document, Warnings: warnings, Probe: db.CreateTaskParams{
		Kind: db.TaskProbe, SubscriberID: given.ID, Config: deduced.Config, Replicas: replicasOf(deduced), Needs: deduced.Needs,
	}}, err
}

// Seek moves a subscriber to a position: at once if it is started, and otherwise
// at its next start.
func (c *Catalog) Seek(ctx context.Context, actor, id, position string) error {
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		former, err := e.lockSubscriber(ctx, id, nil)
		if err != nil {
			return err
		}
		if err := spec.CheckPosition(former.row.Config, position, c.keys); err != nil {
			return invalid("a seek of "+named(KindSubscriber, id), err)
		}
		e.audit("seek", "subscribers/"+id, nil, toJSON(map[string]string{"position": position}))
		return e.q.SeekSubscriber(ctx, db.SeekSubscriberParams{ID: id, Position: position})
	})
}
