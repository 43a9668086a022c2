package catalog

import (
	"context"

	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// Export returns, as YAML with secrets sealed, the whole namespace or the named set.
func (c *Catalog) Export(ctx context.Context, set string) ([]byte, error) {
	var problems setting.Problems
	if checkSet(set, &problems); len(problems) > 0 {
		return nil, invalid("the export", problems)
	}
	var (
		subscribers    []db.ListSubscriberDocumentsRow
		configurations []db.Configuration
		export         spec.Export
	)
	// The lock holds the configurations still between the two reads.
	err := c.write(ctx, "", reading, func(e *edit) (err error) {
		if subscribers, err = e.q.ListSubscriberDocuments(ctx, db.ListSubscriberDocumentsParams{Namespace: e.namespace, ImportSet: set}); err == nil {
			configurations, err = e.q.ListConfigurations(ctx, e.namespace)
		}
		if err != nil || e.namespace != spec.DefaultNamespace {
			return err
		}
		if export.Bus, err = e.exportBus(ctx, set); err != nil || set != "" {
			return err
		}
		export.Namespaces, err = e.exportNamespaces(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, row := range configurations {
		if set == "" || set == orEmpty(row.ImportSet) {
			export.Configurations = append(export.Configurations, row.Document)
		}
	}
	for _, row := range subscribers {
		export.Subscribers = append(export.Subscribers, spec.ExportedSubscriber{Document: row.Document, Started: row.Started})
	}
	export.Bus.SealPasswords(c.keys)
	if err := export.SealClearPasswords(c.keys); err != nil {
		return nil, err
	}
	return export.YAML()
}
