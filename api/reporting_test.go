package api_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"subfleet/api/apitest"
	"subfleet/db"
	"subfleet/test/servers"
)

// documentedSQL returns each SQL block of the reporting page, under its heading.
func documentedSQL(t testing.TB) map[string][]string {
	page, err := os.ReadFile("../docs/reporting.md")
	require.NoError(t, err)
	blocks, heading := map[string][]string{}, ""
	for _, match := range regexp.MustCompile("(?ms)^##+ ([^\n]*)$|^```sql\n(.*?)^```").FindAllStringSubmatch(string(page), -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			blocks[heading] = append(blocks[heading], match[2])
		}
	}
	return blocks
}

const accessHeading = "Give someone access"

func connect(t testing.TB, databaseURL string) *pgx.Conn {
	connection, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close(context.Background()) })
	return connection
}

func run(t testing.TB, connection *pgx.Conn, statements string) {
	t.Helper()
	_, err := connection.Exec(t.Context(), statements)
	require.NoError(t, err)
}

// ownedDatabase returns a new database as its owner and as a superuser, and
// the name that it and its owner have.
func ownedDatabase(t testing.TB, attributes string) (ownerURL string, superuser *pgx.Conn, name string) {
	address, err := url.Parse(servers.EmptyDatabase(t))
	require.NoError(t, err)
	superuser, name = connect(t, address.String()), strings.TrimPrefix(address.Path, "/")
	run(t, superuser, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'x' %s; ALTER DATABASE %[1]s OWNER TO %[1]s`, name, attributes))
	address.User = url.UserPassword(name, "x")
	return address.String(), superuser, name
}

func migrate(ctx context.Context, databaseURL string) error {
	pool, err := db.Connect(ctx, databaseURL, 2)
	if err != nil {
		return err
	}
	defer pool.Close()
	return db.Migrate(ctx, pool)
}

// startWithReader returns a node, and a session that has only the read-only role.
func startWithReader(t testing.TB) (*apitest.Node, *pgx.Conn) {
	ownerURL, superuser, name := ownedDatabase(t, "CREATEROLE")
	require.NoError(t, migrate(t.Context(), ownerURL))
	run(t, superuser, strings.NewReplacer("subfleet", name, "grafana", name+"_grafana").Replace(documentedSQL(t)[accessHeading][0]))
	address, err := url.Parse(ownerURL)
	require.NoError(t, err)
	address.User = url.UserPassword(name+"_grafana", "choose one")
	return apitest.StartOn(t, ownerURL), connect(t, address.String())
}

func TestDocumentedQueriesGiveTheRightAnswers(t *testing.T) {
	t.Parallel()
	node, reader := startWithReader(t)
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
	node.AddWorker("w1").Report("orders", "stalled", `{"reason": "stuck", "lag": 7}`)
	node.AddDeadLetters("orders", "HTTP 422", 2)
	node.Exec(`DELETE FROM state_history;
		INSERT INTO state_history (time, subscriber_id, replica, phase)
		SELECT now() - make_interval(hours => age), 'orders', 0, phase
		FROM (VALUES (20, 'retrying'), (11, 'running'), (5, 'retrying'), (3, 'running')) AS stays (age, phase);
		INSERT INTO throughput VALUES ('orders', now() - interval '2 minutes', 10, 0, 1, 0, 5), ('orders', now() - interval '1 minute', 10, 0, 1, 0, 8)`)

	want := map[string]string{
		"What is wrong now?":                          `^\(orders,stalled,stuck,,7\)$`,
		"Who changed this subscriber?":                `,admin-1,create,,.*orders`,
		"What did each person do today?":              `^\(admin-1,create,1\)$`,
		"What was down last night, and for how long?": `^\(orders,0,.*,0(2:59|3:00):[0-9.]+\)$`,
		"What happened to this subscriber?":           `running,,,\) .*retrying,02:00:00,,\) .*running,06:00:00,,\) .*retrying,09:00:00,,\)$`,
		"Which subscribers keep flapping?":            `^\(orders,2\)$`,
		"How many messages and failures per hour?":    `,20,0,2\)$|,10,0,1\) .*,10,0,1\)$`,
		"Whose backlog grew in the last hour?":        `^\(orders,3\)$`,
		"Why are messages dead?":                      `^\(orders,"HTTP 422",2,`,
		"How is the load spread?":                     `^\(w1,test,1,f\)$`,
	}
	queries := documentedSQL(t)
	delete(queries, accessHeading)
	require.Len(t, queries, len(want))
	for heading, query := range queries {
		require.Contains(t, want, heading)
		var rows string
		require.NoError(t, reader.QueryRow(t.Context(), "SELECT string_agg(r::text, ' ') FROM ("+strings.TrimRight(query[0], ";\n")+") r").Scan(&rows), heading)
		assert.Regexp(t, want[heading], rows, heading)
	}
}

func TestAReportOnLastNightLeavesOlderHistoryUnread(t *testing.T) {
	t.Parallel()
	node, reader := startWithReader(t)
	node.Do("POST subscribers", subscriber("orders", true)).Is(201)
	node.Exec(`INSERT INTO state_history (time, subscriber_id, replica, phase)
		SELECT now() - make_interval(hours => age), 'orders', 0, 'retrying' FROM generate_series(1, 5000) age;
		ANALYZE state_history`)

	run(t, reader, "BEGIN; "+documentedSQL(t)["What was down last night, and for how long?"][0])
	var rowsRead int
	require.NoError(t, reader.QueryRow(t.Context(), `
		SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE starts_with(relname, 'state_history')`).Scan(&rowsRead))
	assert.Positive(t, rowsRead)
	assert.Less(t, rowsRead, 500)
}

func TestReaderSeesOnlyTheViewsAndTheyHoldNoSecretOrPayload(t *testing.T) {
	t.Parallel()
	node, reader := startWithReader(t)
	node.Do("POST subscribers", withPassword("orders", "marker")).Is(201)
	node.AddWorker("w1").Report("orders", "stalled", `{"errorMessage": "marker", "blocked": [{"id": "1", "key": "marker", "lastAnswer": "marker"}]}`)
	node.AddDeadLetters("orders", "bad", 1)
	node.Exec(`UPDATE dead_letters SET body = 'marker', key = 'marker', detail = 'marker', headers = '{marker,marker}'`)
	node.Do("POST "+letters+"/redrive", `{"filter": {"text": "marker", "key": "marker"}}`).Is(202)
	sealed := apitest.Value[string](node, `SELECT substring((config #> '{brokerConfig,brokerConnection,password}')::text, '[A-Za-z0-9+/_-]{24,}') FROM subscribers`)

	page, err := os.ReadFile("../docs/reporting.md")
	require.NoError(t, err)
	for _, relation := range apitest.Value[[]string](node, `
		SELECT array_agg(table_schema || '.' || table_name) FROM information_schema.tables WHERE table_schema IN ('public', 'reporting')`) {
		var content string
		err := reader.QueryRow(t.Context(), "SELECT coalesce(jsonb_agg(r)::text, '') FROM "+relation+" r").Scan(&content)
		view, isView := strings.CutPrefix(relation, "reporting.")
		if !isView {
			assert.ErrorContains(t, err, "permission denied", relation)
			continue
		}
		require.NoError(t, err)
		for _, private := range []string{"marker", fmt.Sprintf("%x", "marker"), sealed} {
			assert.NotContains(t, content, private, relation)
		}
		columns := apitest.Value[string](node, "SELECT '| `' || string_agg(column_name, '`, `' ORDER BY ordinal_position) || '` |'"+
			" FROM information_schema.columns WHERE table_schema = 'reporting' AND table_name = $1", view)
		if !strings.Contains(string(page), columns) {
			t.Errorf("docs/reporting.md has no row for the view %s that ends in %s", view, columns)
		}
	}
	var kinds string
	require.NoError(t, reader.QueryRow(t.Context(), `SELECT factory || ' ' || handler FROM reporting.subscribers`).Scan(&kinds))
	assert.Equal(t, "rabbitmq http", kinds)
	_, err = reader.Exec(t.Context(), `DELETE FROM reporting.dead_letters`)
	assert.ErrorContains(t, err, "permission denied")

	for _, statement := range []string{"UPDATE audit_log SET actor = 'x'", "DELETE FROM reporting.audit_log", "TRUNCATE audit_log"} {
		_, err := node.Pool.Exec(t.Context(), statement)
		assert.ErrorContains(t, err, "append-only")
	}
}

func TestDatabasesOfOneClusterMigrateTogetherAndKeepTheirReadersApart(t *testing.T) {
	t.Parallel()
	plainURL, plain, plainName := ownedDatabase(t, "NOCREATEROLE")
	otherURL, _, otherName := ownedDatabase(t, "CREATEROLE")
	var migrations errgroup.Group
	for _, databaseURL := range []string{plainURL, otherURL, servers.EmptyDatabase(t)} {
		migrations.Go(func() error { return migrate(t.Context(), databaseURL) })
	}
	require.NoError(t, migrations.Wait())

	run(t, plain, strings.ReplaceAll(documentedSQL(t)[accessHeading][1], "subfleet", plainName))
	run(t, plain, "SET ROLE "+plainName+"_reporting; SELECT * FROM reporting.subscribers")
	_, err := plain.Exec(t.Context(), "SET ROLE "+otherName+"_reporting; SELECT * FROM reporting.subscribers")
	assert.ErrorContains(t, err, "permission denied")
}

// BenchmarkReporting has 1,000 subscribers, and 30 days with a million rows in
// each of the three history tables.
func BenchmarkReporting(b *testing.B) {
	node, reader := startWithReader(b)
	node.Exec(`
		INSERT INTO subscribers (id, document, config, needs, replicas, started)
		SELECT coalesce('s' || nullif(i, 0), 'orders'), '{}', '{}', '{}', 1, true FROM generate_series(0, 999) i;
		CREATE TEMPORARY VIEW events AS
		SELECT i, now() - (1000000 - i) * interval '2.592 seconds' AS time, coalesce('s' || nullif(i % 1000, 0), 'orders') AS id
		FROM generate_series(1, 1000000) i;
		INSERT INTO state_history (time, subscriber_id, replica, phase)
		SELECT time, id, 0, ('{starting,running,retrying}'::text[])[i % 3 + 1] FROM events;
		INSERT INTO throughput SELECT id, date_trunc('minute', time), 100, 0, 1, 0, i % 7 FROM events;
		INSERT INTO audit_log (time, actor, action, object) SELECT time, 'user' || i % 20, 'update', 'subscribers/' || id FROM events;
		DROP VIEW events`)
	node.AddDeadLetters("orders", "HTTP 422", 40_000)
	node.AddWorker("w1")
	node.Exec(`ANALYZE`)
	for heading, query := range documentedSQL(b) {
		if heading != accessHeading {
			b.Run(heading, func(b *testing.B) {
				for b.Loop() {
					run(b, reader, query[0])
				}
			})
		}
	}
}
