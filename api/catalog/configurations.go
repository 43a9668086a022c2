package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"subfleet/api/auth"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// Configuration is a configuration as reads show it.
type Configuration struct {
	ID string
	// Document is as written, with its secrets masked.
	Document             json.RawMessage
	Revision             int64
	Set                  string
	CreatedAt, UpdatedAt time.Time
}

func parseConfiguration(row db.Configuration) (*spec.Configuration, error) {
	c, err := spec.StoredConfiguration(row.Document)
	if err == nil {
		c.PlaceIn(spec.NamespaceOf(row.ID))
	}
	return c, err
}

func showConfiguration(ctx context.Context, row db.Configuration, c *spec.Configuration) Configuration {
	return Configuration{
		ID: row.ID, Document: c.MaskedIn(auth.NamespaceOf(ctx)), Revision: row.Revision,
		Set: orEmpty(row.ImportSet), CreatedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt,
	}
}

func readConfiguration(ctx context.Context, q *db.Queries, id string) (db.Configuration, *spec.Configuration, error) {
	rows, err := q.ReadConfigurations(ctx, validIDs(id))
	if err != nil {
		return db.Configuration{}, nil, err
	}
	if len(rows) == 0 {
		return db.Configuration{}, nil, notFound(KindConfiguration, id)
	}
	c, err := parseConfiguration(rows[0])
	return rows[0], c, err
}

// Configuration reads one.
func (c *Catalog) Configuration(ctx context.Context, id string) (Configuration, error) {
	row, found, err := readConfiguration(ctx, db.New(c.pool), id)
	if err != nil {
		return Configuration{}, err
	}
	return showConfiguration(ctx, row, found), nil
}

// CreateConfiguration stores the JSON in body, and returns its id.
func (c *Catalog) CreateConfiguration(ctx context.Context, actor string, body []byte) (id string, err error) {
	given, err := spec.ParseConfiguration(body, unnamed(ctx))
	if err != nil {
		return "", invalid("the configuration", err)
	}
	return given.ID, c.write(ctx, actor, alone, func(e *edit) error {
		if err := e.readReferenced(ctx, []string{given.ID}); err != nil {
			return err
		}
		if e.configurations[given.ID] != nil {
			return refuse(Conflict, "%s exists already", named(KindConfiguration, given.ID))
		}
		_, err := e.putLoneConfiguration(ctx, given, nil)
		return err
	})
}

// putLoneConfiguration is putConfiguration for one that is not part of a file.
func (e *edit) putLoneConfiguration(ctx context.Context, given, former *spec.Configuration) (changed bool, err error) {
	changed, problems := e.putConfiguration(given, former)
	if changed {
		if problems, err = e.checkSharedWith(ctx, e.configurations[given.ID], nil); err != nil {
			return false, err
		}
	}
	return changed, invalid(named(KindConfiguration, given.ID), problems.Err())
}

// checkSharedWith refuses a namespace that neither exists nor comes with the same file,
// since whoever made one of that name later would inherit the secrets.
func (e *edit) checkSharedWith(ctx context.Context, c *spec.Configuration, coming []spec.Entry[*spec.Namespace]) (problems setting.Problems, err error) {
	for i, id := range c.SharedWith {
		if slices.ContainsFunc(coming, func(entry spec.Entry[*spec.Namespace]) bool { return entry.Value.ID == id }) {
			continue
		}
		if found, err := findNamespaces(ctx, e.q, id); err != nil {
			return nil, err
		} else if len(found) == 0 && id != spec.DefaultNamespace {
			problems.Add(fmt.Sprintf("sharedWith[%d]", i), "there is no namespace %q; create it first", id)
		}
	}
	return problems, nil
}

// UpdateConfiguration replaces one, and deduces its subscribers anew. If that
// changes several started ones, the workers restart them in waves.
func (c *Catalog) UpdateConfiguration(ctx context.Context, actor, id string, body []byte, options UpdateOptions) error {
	return c.write(ctx, actor, alone, func(e *edit) error { return e.updateConfiguration(ctx, id, body, options) })
}

func (e *edit) updateConfiguration(ctx context.Context, id string, body []byte, options UpdateOptions) error {
	row, former, err := readConfiguration(ctx, e.q, id)
	if err != nil {
		return err
	}
	if err := options.IfMatch.check(KindConfiguration, id, row.Revision); err != nil {
		return err
	}
	given, err := spec.ParseConfiguration(body, id)
	if err != nil {
		return invalid(named(KindConfiguration, id), err)
	}
	changed, err := e.putLoneConfiguration(ctx, given, former)
	if err != nil {
		return err
	}
	dependents, err := e.lockDependents(ctx, id)
	if err != nil {
		return err
	}
	if started := startedIDs(dependents); len(started) > 0 && !options.Restart {
		return refuse(WrongState, "%s is referenced by started subscribers (%s); stop them, or ask for restart=true",
			named(KindConfiguration, id), listIDs(started))
	}
	if !changed {
		return nil
	}
	problems, err := e.passOn(ctx, dependents)
	if err != nil {
		return err
	}
	return invalid("a subscriber that references "+named(KindConfiguration, id), problems.Err())
}

// lockDependents also reads the other configurations that they reference.
func (e *edit) lockDependents(ctx context.Context, id string) ([]db.Subscriber, error) {
	ids, err := e.q.ListDependents(ctx, []string{id})
	if err != nil {
		return nil, err
	}
	dependents, err := e.q.LockSubscribers(ctx, ids)
	if err != nil {
		return nil, err
	}
	referenced, err := e.q.ListReferencedAlongWith(ctx, id)
	if err != nil {
		return nil, err
	}
	return dependents, e.readReferenced(ctx, referenced)
}

func startedIDs(subscribers []db.Subscriber) (ids []string) {
	for _, s := range subscribers {
		if s.Started {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// DeleteConfiguration removes one that no subscriber references.
func (c *Catalog) DeleteConfiguration(ctx context.Context, actor, id string, ifMatch Precondition) error {
	return c.write(ctx, actor, alone, func(e *edit) error {
		row, former, err := readConfiguration(ctx, e.q, id)
		if err != nil {
			return err
		}
		if err := ifMatch.check(KindConfiguration, id, row.Revision); err != nil {
			return err
		}
		dependents, err := e.q.ListDependents(ctx, []string{id})
		if len(dependents) > 0 {
			return stillReferenced(id, dependents)
		}
		e.deleteConfiguration(former)
		return err
	})
}

func stillReferenced(id string, subscribers []string) error {
	return refuse(WrongState, "configuration %q is referenced by subscribers (%s); edit or delete them first", setting.Shorten(id), listIDs(subscribers))
}
