package catalog

import (
	"context"
	"errors"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// Reseal seals every stored secret with the first key, so that the others can
// be retired. No revision changes and no subscriber restarts.
func (c *Catalog) Reseal(ctx context.Context, actor string) (done wire.Resealed, err error) {
	ids := c.keys.IDs()
	if len(ids) == 0 {
		return done, refuse(Invalid, "there is no key to seal with; start the API with --encryption-key")
	}
	err = c.write(ctx, actor, alone, func(e *edit) (err error) {
		resealer := spec.NewResealer(c.keys)
		done = wire.Resealed{Key: ids[0]}
		if done.Configurations, err = resealConfigurations(ctx, e.q, resealer); err != nil {
			return err
		}
		if done.Subscribers, err = e.resealSubscribers(ctx, resealer); err != nil {
			return err
		}
		if err := resealTasks(ctx, e.q, resealer); err != nil {
			return err
		}
		if err := resealDeleted(ctx, e.q, resealer); err != nil {
			return err
		}
		if err := resealRevisions(ctx, e.q, resealer); err != nil {
			return err
		}
		done.Secrets = resealer.Secrets()
		e.audit("reseal", "secrets", nil, toJSON(done))
		return nil
	})
	return done, err
}

func resealConfigurations(ctx context.Context, q *db.Queries, resealer *spec.Resealer) (int, error) {
	rows, err := q.ListConfigurationsOfFleet(ctx)
	if err != nil {
		return 0, err
	}
	var resealed db.ResealConfigurationsParams
	for _, row := range rows {
		document, changed, err := resealer.Config(row.Document)
		if err != nil {
			return 0, invalid("a secret of "+named(KindConfiguration, row.ID), err)
		}
		if changed {
			resealed.Ids, resealed.Documents = append(resealed.Ids, row.ID), append(resealed.Documents, document)
		}
	}
	return len(resealed.Ids), q.ResealConfigurations(ctx, resealed)
}

func (e *edit) resealSubscribers(ctx context.Context, resealer *spec.Resealer) (int, error) {
	ids, err := e.q.ListSubscriberIDsOfFleet(ctx)
	if err != nil {
		return 0, err
	}
	rows, err := e.q.LockSubscribers(ctx, ids)
	if err != nil {
		return 0, err
	}
	var r db.ResealSubscribersParams
	for _, row := range rows {
		document, inDocument, documentErr := resealer.Subscriber(row.Document)
		config, inConfig, configErr := resealer.Config(row.Config)
		held, inHeld, heldErr := resealer.Config(row.HeldConfig)
		if err := errors.Join(documentErr, configErr, heldErr); err != nil {
			return 0, invalid("a secret of "+named(KindSubscriber, row.ID), err)
		}
		if inDocument || inConfig || inHeld {
			r.Ids, r.Documents = append(r.Ids, row.ID), append(r.Documents, document)
			r.Configs, r.Needs = append(r.Configs, config), append(r.Needs, toJSON(resealer.Needs(row.Needs)))
			r.HeldConfigs, r.HeldNeeds = append(r.HeldConfigs, held), append(r.HeldNeeds, toJSON(resealer.Needs(row.HeldNeeds)))
		}
	}
	return len(r.Ids), e.q.ResealSubscribers(ctx, r)
}

// resealTasks passes over one whose key is gone: it can no longer run anyway.
func resealTasks(ctx context.Context, q *db.Queries, resealer *spec.Resealer) error {
	tasks, err := q.LockTaskConfigs(ctx)
	if err != nil {
		return err
	}
	for _, task := range tasks {
		if config, changed, _ := resealer.Config(task.Config); changed {
			if err := q.ResealTask(ctx, db.ResealTaskParams{ID: task.ID, Config: config, Needs: resealer.Needs(task.Needs)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// resealDeleted keeps a later purge able to reach the broker. It too passes over
// one whose key is gone.
func resealDeleted(ctx context.Context, q *db.Queries, resealer *spec.Resealer) error {
	deleted, err := q.LockDeletedSubscribers(ctx)
	for _, row := range deleted {
		if config, changed, _ := resealer.Config(row.Config); changed {
			if err := q.ResealDeletedSubscriber(ctx, db.ResealDeletedSubscriberParams{ID: row.ID, Config: config, Needs: resealer.Needs(row.Needs)}); err != nil {
				return err
			}
		}
	}
	return err
}
