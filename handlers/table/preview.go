package table

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers"
	"subfleet/handlers/postgres"
	"subfleet/message"
)

// Previews implements handlers.Previewer. It reads the catalog, and adds no column.
func (c *Config) Previews(env handlers.Env) (func(context.Context, *message.Decoded) handlers.Preview, error) {
	h, err := c.open(env)
	if err != nil {
		return nil, err
	}
	if c.OnUnknownField != addFields {
		return h.preview, nil
	}
	known := *c
	known.OnUnknownField = ignoreFields
	ignoring, err := known.open(env)
	return func(ctx context.Context, msg *message.Decoded) handlers.Preview {
		preview := h.preview(ctx, msg)
		if preview.Result.Outcome == handlers.Waiting {
			// If it waits only for columns, then a call would add them.
			preview = ignoring.preview(ctx, msg)
			preview.Summary += ", after adding a column for each member that is not shown"
		}
		return preview
	}, err
}

func (h *Handler) preview(ctx context.Context, msg *message.Decoded) (preview handlers.Preview) {
	// The values outlive the call, so its binder is not released.
	b := &batch{handler: h, binder: h.newBinder(false)}
	_, preview.Result = h.writer.Preview(ctx, msg, func(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (postgres.Batch, error) {
		return b, b.bindAll(ctx, conn, all, messages)
	})
	if preview.Result.Outcome != handlers.Done {
		return preview
	}
	change := &b.changes[0]
	if preview.Action = string(change.action); change.table != nil {
		preview.Table = change.table.sql
	}
	preview.Summary = strings.TrimSpace(preview.Action + " " + preview.Table)
	for i, cell := range change.cells {
		if column := &change.table.columns[i]; !cell.isAbsent() {
			preview.Values = append(preview.Values, handlers.Value{Name: column.Name, Type: column.Declared, Text: b.textOf(cell)})
		}
	}
	if place, err := h.Place(ctx, msg); err == nil {
		preview.OrderingKey = place.Key
	}
	return preview
}
