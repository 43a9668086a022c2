package routes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

func (s *server) routeAudit() {
	rest.Register(s.router, rest.Operation{
		Route: "GET " + wire.Prefix + "/audit", ID: "listAudit", Tag: "Fleet",
		Summary: "Search the audit log, newest first",
	}, s.listAudit)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + wire.Prefix + "/me", ID: "getCaller", Tag: "Fleet", Role: auth.Viewer, Scope: rest.Anywhere,
		Summary: "Tell the caller its name and roles",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[auth.Caller], error) {
		return &rest.Body[auth.Caller]{Body: auth.CallerOf(ctx)}, nil
	})
}

func (s *server) listAudit(ctx context.Context, in *struct {
	Object string    `query:"object" doc:"Such as subscribers/orders, or a bare id in any case."`
	Actor  string    `query:"actor" doc:"In any case."`
	Action string    `query:"action" doc:"Such as create, update, delete, start or stop."`
	Search string    `query:"search" maxLength:"500" doc:"Words, in any case, each of which is a part of the object, the actor or the action."`
	Since  time.Time `query:"since"`
	Until  time.Time `query:"until"`
	Paging
},
) (*rest.Page[wire.AuditEntry], error) {
	namespace := auth.NamespaceOf(ctx)
	prefix := "/" + spec.FullID(namespace, "")
	search := db.SearchAuditLogParams{
		Namespace: namespace, Prefix: prefix, Actor: in.Actor, Action: in.Action, Words: strings.Fields(in.Search),
		Since: in.Since, LastID: in.highestID(), MaxRows: in.Limit + 1,
	}
	if strings.Contains(in.Object, "/") {
		search.Object = strings.Replace(in.Object, "/", prefix, 1)
	} else {
		search.BareID = in.Object
	}
	if !in.Until.IsZero() {
		search.Until = &in.Until
	}
	rows, err := s.queries.SearchAuditLog(ctx, search)
	entries := make([]wire.AuditEntry, len(rows))
	for i, row := range rows {
		row.Object = strings.Replace(row.Object, prefix, "/", 1)
		if entries[i], err = showAuditEntry(row); err != nil {
			return nil, err
		}
	}
	return rest.NewPage(ctx, s.router, entries, int(in.Limit), func(entry wire.AuditEntry) string {
		return strconv.FormatInt(entry.ID, 10)
	}), err
}

// showAuditEntry masks the documents again. The log cannot be rewritten, and an
// older release left the passwords of ambiguous URLs in it.
func showAuditEntry(row db.AuditLog) (wire.AuditEntry, error) {
	entry := wire.AuditEntry{ID: row.ID, Time: row.Time, Actor: row.Actor, Action: row.Action, Object: row.Object, Before: row.Before, After: row.After}
	if row.Differences != nil {
		if err := json.Unmarshal(row.Differences, &entry.Differences); err != nil {
			return entry, fmt.Errorf("reading audit entry %d: %w", row.ID, err)
		}
	}
	if row.Action == "scale" {
		entry.Differences = spec.TypedDifferences(row.Before, row.After)
	}
	var mask func(json.RawMessage) (json.RawMessage, error)
	switch kind, _, _ := strings.Cut(row.Object, "s/"); kind {
	case catalog.KindSubscriber:
		mask = spec.WholeURLs.Subscriber
	case catalog.KindConfiguration:
		mask = spec.WholeURLs.Configuration
	case catalog.KindBusClient:
		mask = spec.WholeURLs.BusClient
	default:
		return entry, nil
	}
	var beforeErr, afterErr error
	entry.Before, beforeErr = mask(row.Before)
	entry.After, afterErr = mask(row.After)
	return entry, errors.Join(beforeErr, afterErr)
}
