package db_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/db"
	"subfleet/test/servers"
)

func TestReadsByIndexCostWhatTheyReturnWhateverTheStatistics(t *testing.T) {
	steps := []struct{ name, sql string }{
		{"when empty", ""},
		{"when all were free", `
			INSERT INTO subscribers (id, document, config, needs, replicas, started)
			SELECT 's' || n, '{}', '{}', '{factory:nats}', 1, true FROM generate_series(10000, 15999) n`},
		{"when all were taken", `
			INSERT INTO workers (id, name, version, abilities) OVERRIDING SYSTEM VALUE VALUES (1, 'w', 'test', '{factory:nats}');
			SELECT pg_advisory_lock(1937072748, 1);
			UPDATE claims SET worker_id = 1, generation = wanted_generation, phase = 'running';
			INSERT INTO replica_samples SELECT subscriber_id, replica, epoch, now(), 0, 0, 0, 0, 0, 0, 0, false FROM claims`},
		{"never", "UPDATE claims SET worker_id = NULL WHERE subscriber_id < 's13000'"},
	}
	for _, analyzed := range steps {
		t.Run("analyzed "+analyzed.name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			conn, err := pgx.Connect(ctx, servers.Database(t))
			require.NoError(t, err)
			defer conn.Close(ctx)
			// One transaction keeps autovacuum from seeing the rows, and lets their reads be counted.
			tx, err := conn.Begin(ctx)
			require.NoError(t, err)
			for _, step := range steps {
				if step.name == analyzed.name && step.name != "never" {
					step.sql += "; ANALYZE"
				}
				_, err := tx.Exec(ctx, step.sql)
				require.NoError(t, err)
			}
			var before int
			rowsRead := func() int {
				var total int
				require.NoError(t, tx.QueryRow(ctx, `
					SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace`).Scan(&total))
				total, before = total-before, total
				return total
			}
			rowsRead()
			queries, abilities := db.ByIndex(tx), []string{"factory:nats"}

			free, err := queries.ListFreeClaims(ctx, db.ListFreeClaimsParams{WorkerID: 1, Abilities: abilities, Most: 20})
			require.NoError(t, err)
			require.Len(t, free, 20)
			assert.Equal(t, "s10000", free[0].SubscriberID)
			assert.Less(t, rowsRead(), 1000, "listing free claims")

			weight, err := queries.WeighFreeClaims(ctx, db.WeighFreeClaimsParams{WorkerID: 1, Abilities: abilities, Most: 20})
			require.NoError(t, err)
			assert.EqualValues(t, 200, weight)
			assert.Less(t, rowsRead(), 1000, "weighing free claims")

			var ids []string
			for i := range 20 {
				ids = append(ids, fmt.Sprint("s", 14000+i))
			}
			states, err := queries.ReadSubscriberStates(ctx, ids)
			require.NoError(t, err)
			require.Len(t, states, 20)
			assert.Equal(t, "running", states[0].Phase)
			assert.Less(t, rowsRead(), 1000, "reading states")

			rolling, err := queries.HasRollouts(ctx)
			require.NoError(t, err)
			assert.False(t, rolling)
			assert.Less(t, rowsRead(), 1000, "looking for rolling edits")

			var compiles string
			require.NoError(t, tx.QueryRow(ctx, "SHOW jit").Scan(&compiles))
			assert.Equal(t, "off", compiles)
		})
	}
}
