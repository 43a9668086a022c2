package catalog

import (
	"context"
	"encoding/json"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// Draft checks body as Validate does, and returns as much of it as can be tried, with
// the problems of the rest. A fault in a part that is used refuses it, unless partial
// allows the part to be left out. A body with only an id stands for the saved subscriber.
func (c *Catalog) Draft(ctx context.Context, body []byte, use spec.Use, partial bool) (draft *spec.Draft, problems setting.Problems, err error) {
	given, named, err := spec.ParseDraft(body, auth.NamespaceOf(ctx))
	if err != nil {
		return nil, nil, invalid("the subscriber", err)
	}
	var faults, remarks setting.Problems
	err = c.write(ctx, "", reading, func(e *edit) error {
		saved, err := parseRows(e.q.ReadSubscribers(ctx, []string{given.ID}))
		if err != nil {
			return err
		}
		var formerConfig json.RawMessage
		if len(saved) > 0 {
			if formerConfig = saved[0].row.Config; given.OnlyNames() {
				given = saved[0].Subscriber
			}
		} else if named && given.OnlyNames() && !partial {
			return notFound(KindSubscriber, given.ID)
		}
		if err := e.readReferenced(ctx, given.References); err != nil {
			return err
		}
		draft, faults, remarks = given.Draft(spec.AcceptOptions{
			Configurations: e.configurations, FormerConfig: formerConfig, Keys: e.keys, Confinement: e.confinement,
		}, use)
		if len(saved) > 0 {
			draft.Seek = saved[0].row.Seek
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if len(faults) > 0 && (!partial || use.Send || use.Peek && !draft.Has(spec.PartBroker)) {
		return nil, nil, invalid("the subscriber", faults)
	}
	draft.Named, problems = named, append(faults, remarks...)
	return draft, problems[:min(len(problems), spec.MaxProblems)], nil
}

// AuditTry records that a broker's messages are about to be read, or that calls are
// about to be made. It has the settings, since the subscriber may be saved nowhere.
func (c *Catalog) AuditTry(ctx context.Context, actor string, q wire.TryQuestion) error {
	config, err := q.Draft.Masked()
	if err != nil {
		return err
	}
	details := toJSON(struct {
		Config   json.RawMessage `json:"config"`
		Position string          `json:"position,omitempty"`
		Limit    int             `json:"limit,omitempty"`
		Messages int             `json:"messages,omitempty"`
	}{config, q.Position, q.Limit, len(q.Messages)})
	return c.write(ctx, actor, unlocked, func(e *edit) error {
		if q.Draft.Peek {
			e.audit("peek", "subscribers/"+q.Draft.Name(), nil, details)
		}
		if q.Draft.Send {
			e.audit("send", "subscribers/"+q.Draft.Name(), nil, details)
		}
		return nil
	})
}
