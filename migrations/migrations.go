// Package migrations embeds the schema, as goose migrations.
package migrations

import "embed"

// Files holds every migration. A released one never changes.
//
//go:embed *.sql
var Files embed.FS
