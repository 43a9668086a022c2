package catalog

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"subfleet/db"
	"subfleet/spec"
)

// Form is how a subscriber is shown.
type Form int

const (
	// Deduced is merged with its references.
	Deduced Form = iota
	// AsWritten is not.
	AsWritten
)

// Subscriber is a subscriber as reads show it.
type Subscriber struct {
	ID string
	// Document holds the state too, and has its secrets masked.
	Document json.RawMessage
	State    json.RawMessage
	Phase    string
	Started  bool
	// Revision rises when its deduced form changes, and not with its state.
	Revision             int64
	References           []string
	Set                  string
	CreatedAt, UpdatedAt time.Time
}

// Subscriber reads one.
func (c *Catalog) Subscriber(ctx context.Context, id string, form Form) (Subscriber, error) {
	found, err := c.subscribers(ctx, validIDs(id), form)
	if err != nil {
		return Subscriber{}, err
	}
	if len(found) == 0 {
		return Subscriber{}, notFound(KindSubscriber, id)
	}
	return found[0], nil
}

// subscribers leaves out any that was deleted meanwhile.
func (c *Catalog) subscribers(ctx context.Context, ids []string, form Form) ([]Subscriber, error) {
	q := db.New(c.pool)
	found, err := parseRows(q.ReadSubscribers(ctx, ids))
	if err != nil {
		return nil, err
	}
	stateRows, err := db.ByIndex(c.pool).ReadSubscriberStates(ctx, ids)
	if err != nil {
		return nil, err
	}
	states := make(map[string]db.SubscriberState, len(stateRows))
	for _, state := range stateRows {
		states[state.ID] = state
	}
	configs := make(map[string]json.RawMessage, len(found))
	for _, s := range found {
		configs[s.ID] = s.row.Config
	}
	warnings, err := sharingWarnings(ctx, q, nil, configs)
	if err != nil {
		return nil, err
	}
	shown := make([]Subscriber, 0, len(found))
	for _, s := range found {
		state, exists := states[s.ID]
		if !exists {
			continue
		}
		if state.State, err = withWarning(state.State, warnings[s.ID]); err != nil {
			return nil, err
		}
		if state.State, err = withoutBlameless(state.State); err != nil {
			return nil, err
		}
		var document json.RawMessage
		if form == AsWritten {
			document = s.Masked(state.State)
		} else if document, err = s.MaskedWith(s.row.Config, state.State); err != nil {
			return nil, err
		}
		shown = append(shown, Subscriber{
			ID: s.ID, Document: document, State: state.State, Phase: state.Phase, Started: s.row.Started, Revision: s.row.Revision,
			References: s.References, Set: orEmpty(s.row.ImportSet), CreatedAt: s.row.CreatedAt, UpdatedAt: s.row.UpdatedAt,
		})
	}
	return shown, nil
}

func (c *Catalog) withReferenced(ctx context.Context, id string) (*spec.Subscriber, []db.Configuration, map[string]*spec.Configuration, error) {
	q := db.New(c.pool)
	found, err := parseRows(q.ReadSubscribers(ctx, validIDs(id)))
	if err != nil {
		return nil, nil, nil, err
	}
	if len(found) == 0 {
		return nil, nil, nil, notFound(KindSubscriber, id)
	}
	rows, err := q.ReadConfigurations(ctx, found[0].References)
	if err != nil {
		return nil, nil, nil, err
	}
	parsed, err := parseConfigurations(rows)
	return found[0].Subscriber, rows, parsed, err
}

func parseConfigurations(rows []db.Configuration) (parsed map[string]*spec.Configuration, err error) {
	parsed = make(map[string]*spec.Configuration, len(rows))
	for _, row := range rows {
		if parsed[row.ID], err = parseConfiguration(row); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// ConfigurationsOf lists those that a subscriber references, in their order.
func (c *Catalog) ConfigurationsOf(ctx context.Context, subscriberID string) ([]Configuration, error) {
	subscriber, rows, parsed, err := c.withReferenced(ctx, subscriberID)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b db.Configuration) int {
		return slices.Index(subscriber.References, a.ID) - slices.Index(subscriber.References, b.ID)
	})
	shown := make([]Configuration, len(rows))
	for i, row := range rows {
		shown[i] = showConfiguration(ctx, row, parsed[row.ID])
	}
	return shown, nil
}

// Origins says where each value of a subscriber's deduced config comes from.
func (c *Catalog) Origins(ctx context.Context, subscriberID string) ([]spec.Origin, error) {
	subscriber, _, parsed, err := c.withReferenced(ctx, subscriberID)
	if err != nil {
		return nil, err
	}
	return subscriber.Origins(parsed), nil
}
