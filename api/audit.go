package api

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/db"
)

// AuditEntry is one change.
type AuditEntry struct {
	ID     int64           `json:"id"`
	Time   time.Time       `json:"time"`
	Actor  string          `json:"actor"`
	Action string          `json:"action"`
	Object string          `json:"object"`
	Before json.RawMessage `json:"before" doc:"With secrets masked."`
	After  json.RawMessage `json:"after" doc:"With secrets masked."`
}

func (n *Node) routeAudit() {
	rest.Register(n.router, rest.Operation{
		Route: "GET " + Prefix + "/audit", ID: "listAudit", Tag: "Fleet",
		Summary: "Search the audit log, newest first",
	}, n.listAudit)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + Prefix + "/me", ID: "getCaller", Tag: "Fleet", Role: auth.User,
		Summary: "Tell the caller its name and role",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[auth.Caller], error) {
		return &rest.Body[auth.Caller]{Body: auth.CallerOf(ctx)}, nil
	})
}

func (n *Node) listAudit(ctx context.Context, in *struct {
	Object string    `query:"object" doc:"Such as subscribers/orders."`
	Actor  string    `query:"actor"`
	Action string    `query:"action" doc:"Such as create, update, delete, start or stop."`
	Since  time.Time `query:"since"`
	Until  time.Time `query:"until"`
	Paging
},
) (*rest.Page[AuditEntry], error) {
	search := db.SearchAuditLogParams{
		Object: in.Object, Actor: in.Actor, Action: in.Action, Since: in.Since, LastID: in.highestID(), MaxRows: in.Limit + 1,
	}
	if !in.Until.IsZero() {
		search.Until = &in.Until
	}
	rows, err := n.queries.SearchAuditLog(ctx, search)
	entries := convert(rows, func(row db.AuditLog) AuditEntry { return AuditEntry(row) })
	return rest.NewPage(ctx, n.router, entries, int(in.Limit), func(entry AuditEntry) string {
		return strconv.FormatInt(entry.ID, 10)
	}), err
}

// audit records the caller's action, in the transaction that carries it out.
func audit[Details any](ctx context.Context, queries *db.Queries, action, object string, details Details) error {
	after, err := json.Marshal(details)
	if err != nil {
		return fmt.Errorf("describing the %s of %s: %w", action, object, err)
	}
	return queries.AuditAction(ctx, db.AuditActionParams{Actor: auth.CallerOf(ctx).Name, Action: action, Object: object, After: after})
}
