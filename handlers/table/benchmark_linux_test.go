package table_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/test/postgrestest"
)

// BenchmarkRows places and writes batches of 2,000 rows. It reports processor time,
// which other work on the machine changes far less than it does a rate.
func BenchmarkRows(b *testing.B) {
	const batch, upsertedRows = 2000, 150_000
	for _, mode := range []string{"insert", "upsert"} {
		b.Run(mode, func(b *testing.B) {
			d := postgrestest.New(b, "CREATE TABLE t (id bigint PRIMARY KEY, seq bigint, name text, amount double precision, active boolean, note text)")
			handler, bodies := open(d, settings{"mode": mode}), make([]string, batch)
			var own time.Duration
			rows, before := 0, serverTime(b, d)
			for b.Loop() {
				for i := range bodies {
					id := rows*7919%map[string]int{"insert": 1_000_000, "upsert": upsertedRows}[mode] + rows/1_000_000*1_000_000
					bodies[i] = fmt.Sprintf(`{"id":%d,"seq":%d,"name":"customer %[1]d","amount":%.2[3]f,"active":true,"note":"%0150[2]d"}`, id, rows, float64(rows%100_000)/100)
					rows++
				}
				c, began := call(bodies...), ownTime(b)
				for _, msg := range c.Messages {
					if _, err := handler.Place(b.Context(), msg); err != nil {
						b.Fatal(err)
					}
				}
				handler.Handle(b.Context(), c)
				own += ownTime(b) - began
				require.Equal(b, done, c.Results[0].Outcome, c.Results[0])
			}
			b.ReportMetric(float64(own)/float64(rows), "own-ns/row")
			b.ReportMetric(float64(serverTime(b, d)-before)/float64(rows), "server-ns/row")
		})
	}
}

func ownTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// serverTime is that of the processes that serve the database's connections.
func serverTime(b *testing.B, d *postgrestest.Database) (total time.Duration) {
	for pid := range strings.FieldsSeq(d.Text("SELECT string_agg(pid::text, ' ') FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'")) {
		counts, err := os.ReadFile("/proc/" + pid + "/schedstat")
		require.NoError(b, err)
		running, err := strconv.ParseInt(strings.Fields(string(counts))[0], 10, 64)
		require.NoError(b, err)
		total += time.Duration(running)
	}
	return total
}
