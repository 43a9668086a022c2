package catalog_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

const actor = "admin-1"

// fixture is a catalog on a database of its own.
type fixture struct {
	*catalog.Catalog
	t    testing.TB
	pool *pgxpool.Pool
}

func keyring(t testing.TB, fills ...byte) *spec.Keyring {
	var encoded []string
	for _, fill := range fills {
		encoded = append(encoded, base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32)))
	}
	keys, err := spec.NewKeyring(encoded)
	require.NoError(t, err)
	return keys
}

func newFixture(t testing.TB) fixture {
	pool, err := db.Connect(t.Context(), servers.Database(t), 6)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return fixture{catalog.New(pool, keyring(t, 1)), t, pool}
}

func (f fixture) load(file string, options catalog.ImportOptions) wire.Report {
	f.t.Helper()
	report, err := f.Import(f.t.Context(), actor, []byte(file), options)
	require.NoError(f.t, err)
	return report
}

// column returns the first column of a query's rows, as text.
func (f fixture) column(query string) []string {
	f.t.Helper()
	rows, err := f.pool.Query(f.t.Context(), query, pgx.QueryExecModeSimpleProtocol)
	require.NoError(f.t, err)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err)
	return values
}

func (f fixture) generations() []string {
	return f.column(`SELECT generation FROM subscribers ORDER BY id`)
}

func (f fixture) read(id string) catalog.Subscriber {
	f.t.Helper()
	found, err := f.Subscriber(f.t.Context(), id, catalog.Deduced)
	require.NoError(f.t, err)
	return found
}

func (f fixture) refused(err error, fault catalog.Fault, saying string) []setting.Problem {
	f.t.Helper()
	var refusal *catalog.Error
	require.ErrorAs(f.t, err, &refusal)
	assert.Equal(f.t, fault, refusal.Fault, refusal.Message)
	assert.Contains(f.t, refusal.Message, saying)
	return refusal.Problems
}

func broker(timeout string) string {
	return `{"id":"broker","factory":{"id":"kafka"},"brokerConnection":{"username":"app","password":"MARKER"},"delivery":{"timeout":"` + timeout + `"}}`
}

func subscriber(id string, started bool) string {
	return fmt.Sprintf(`{"id":%q,"startOnCreation":%t,"config":{"$ref":["/configurations/broker"],"subscribeTopic":{"topics":["t"]},"handler":{"log":{}}}}`, id, started)
}

func file(configuration string, subscribers ...string) string {
	return `{"configurations":[` + configuration + `],"subscribers":[` + strings.Join(subscribers, ",") + `]}`
}

var restart = catalog.UpdateOptions{Restart: true}

func TestLifeOfASubscriber(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	_, err := f.CreateSubscriber(ctx, actor, []byte(subscriber("s", true)))
	f.refused(err, catalog.Invalid, `there is no configuration "broker"`)
	_, err = f.CreateConfiguration(ctx, actor, []byte(broker("1s")))
	require.NoError(t, err)
	_, err = f.CreateConfiguration(ctx, actor, []byte(broker("1s")))
	f.refused(err, catalog.Conflict, "broker")
	id, err := f.CreateSubscriber(ctx, actor, []byte(subscriber("s", true)))
	require.NoError(t, err)
	_, err = f.CreateSubscriber(ctx, actor, []byte(subscriber("s", true)))
	f.refused(err, catalog.Conflict, `"s"`)

	shown := f.read(id)
	assert.Equal(t, "pending", shown.Phase)
	assert.Contains(t, string(shown.Document), `"password":"********"`)
	assert.Contains(t, string(shown.Document), `"code":2`)
	f.refused(f.Start(ctx, actor, id), catalog.WrongState, "started already")
	f.refused(f.UpdateSubscriber(ctx, actor, id, shown.Document, catalog.UpdateOptions{}), catalog.WrongState, "restart")
	f.refused(f.UpdateConfiguration(ctx, actor, "broker", []byte(broker("2s")), catalog.UpdateOptions{}), catalog.WrongState, "(s)")
	f.refused(f.DeleteSubscriber(ctx, actor, id, catalog.DeleteOptions{}), catalog.WrongState, "stop it first")
	f.refused(f.DeleteConfiguration(ctx, actor, "broker", nil), catalog.WrongState, "(s)")

	require.NoError(t, f.Stop(ctx, actor, id, catalog.StopOptions{CloseAfterBatch: true}))
	assert.Equal(t, []string{"afterBatch"}, f.column(`SELECT stop_mode FROM subscribers`))
	f.refused(f.Stop(ctx, actor, id, catalog.StopOptions{}), catalog.WrongState, "stopped already")
	unchanged := catalog.UpdateOptions{IfMatch: catalog.Precondition{shown.Revision}}
	require.NoError(t, f.UpdateSubscriber(ctx, actor, id, shown.Document, unchanged))
	f.refused(f.UpdateSubscriber(ctx, actor, id, shown.Document, unchanged), catalog.Stale, "has changed")

	require.NoError(t, f.UpdateConfiguration(ctx, actor, "broker", []byte(broker("2s")), catalog.UpdateOptions{}))
	assert.Contains(t, string(f.read(id).Document), `"timeout":"2s"`, "writing back a read keeps the reference alive")
	assert.False(t, f.read(id).Started)

	require.NoError(t, f.DeleteSubscriber(ctx, actor, id, catalog.DeleteOptions{}))
	require.NoError(t, f.DeleteConfiguration(ctx, actor, "broker", nil))
	for _, gone := range []string{id, "nul\x00", "\xff"} {
		_, err = f.Subscriber(ctx, gone, catalog.Deduced)
		f.refused(err, catalog.NotFound, "no subscriber")
		f.refused(f.Start(ctx, actor, gone), catalog.NotFound, "no subscriber")
		f.refused(f.DeleteConfiguration(ctx, actor, gone, nil), catalog.NotFound, "no configuration")
	}
	assert.Equal(t, []string{
		"admin-1 create configurations/broker f t", "admin-1 create subscribers/s f t", "admin-1 stop subscribers/s t t", "admin-1 update subscribers/s t t",
		"admin-1 update configurations/broker t t", "admin-1 inherit subscribers/s t t", "admin-1 delete subscribers/s t f", "admin-1 delete configurations/broker t f",
	}, f.column(`SELECT concat_ws(' ', actor, action, object, before IS NOT NULL, after IS NOT NULL) FROM audit_log ORDER BY id`))
	assert.Empty(t, f.column(`SELECT a FROM audit_log a WHERE a::text ~ 'MARKER|sealed'`))
}

func TestEditThatBreaksASubscriberChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.load(file(broker("1s"), subscriber("s", false)), catalog.ImportOptions{})
	err := f.UpdateConfiguration(t.Context(), actor, "broker", []byte(`{"factory":{"id":"nats"}}`), restart)
	f.refused(err, catalog.Invalid, "subscribers[s].config.subscribeTopic.topics: unknown field")
	assert.Equal(t, []string{"kafka"}, f.column(`SELECT document #>> '{factory,id}' FROM configurations`))
}

func TestSharedEditRolls(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	f.load(file(broker("1s"), subscriber("a", true), subscriber("b", true), subscriber("c", false)), catalog.ImportOptions{})
	edit := func(timeout string) []string {
		require.NoError(t, f.UpdateConfiguration(ctx, actor, "broker", []byte(broker(timeout)), restart))
		return f.column(`SELECT concat_ws(' ', config #>> '{delivery,timeout}', held_config #>> '{delivery,timeout}',
			held_needs = needs, rollout = (SELECT max(rollout) FROM subscribers)) FROM subscribers ORDER BY id`)
	}
	before := f.generations()
	assert.Equal(t, []string{"2s 1s t t", "2s 1s t t", "2s"}, edit("2s"))
	assert.Equal(t, []string{"3s 1s t t", "3s 1s t t", "3s"}, edit("3s"), "what they still run stays held")
	assert.Equal(t, before[:2], f.generations()[:2])
	assert.NotEqual(t, before[2], f.generations()[2])

	// As a worker does, give the edit to a. Undoing it then restarts only a.
	f.column(`UPDATE subscribers SET held_config = NULL, held_needs = NULL WHERE id = 'a' RETURNING id`)
	assert.Equal(t, []string{"1s", "1s", "1s"}, edit("1s"))
	assert.NotEqual(t, before[0], f.generations()[0])
	assert.Equal(t, before[1], f.generations()[1])

	edit("4s")
	require.NoError(t, f.Stop(ctx, actor, "a", catalog.StopOptions{}))
	require.NoError(t, f.Seek(ctx, actor, "b", "earliest"))
	assert.Empty(t, f.column(`SELECT id FROM subscribers WHERE held_config IS NOT NULL OR rollout IS NOT NULL`))
}

func TestSeekValidateAndPurge(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	const live = `{"id":"live","config":{"factory":{"id":"nats"},"subscribeTopic":{"subjects":["s"]},"handler":{"log":{}}}}`
	f.load(file(broker("1s"), subscriber("a", false), subscriber("b", false), live), catalog.ImportOptions{})
	f.refused(f.Seek(ctx, actor, "live", "earliest"), catalog.Invalid, "no log")
	f.refused(f.Seek(ctx, actor, "a", "yesterday"), catalog.Invalid, "position")
	require.NoError(t, f.Seek(ctx, actor, "a", "2026-01-31T08:00:00Z"))
	assert.Equal(t, []string{"2026-01-31T08:00:00Z"}, f.column(`SELECT seek FROM subscribers WHERE id = 'a'`))

	validated, err := f.Validate(ctx, f.read("a").Document)
	require.NoError(t, err)
	plan, err := spec.Load(validated.Probe.Config, spec.Secrets{Keys: keyring(t, 1)})
	require.NoError(t, err)
	assert.Contains(t, plan.Secrets, "MARKER")
	assert.NotContains(t, string(validated.Document), "sealed")

	f.column(`INSERT INTO dead_letters (subscriber_id, message_id, topic, headers, content_type, cause, detail, attempts)
		SELECT id, '', '', '{}', '', '', '', 1 FROM subscribers RETURNING id`)
	require.NoError(t, f.DeleteSubscriber(ctx, actor, "a", catalog.DeleteOptions{Purge: true}))
	require.NoError(t, f.DeleteSubscriber(ctx, actor, "b", catalog.DeleteOptions{}))
	assert.Equal(t, []string{"b", "live"}, f.column(`SELECT subscriber_id FROM dead_letters ORDER BY 1`))
	assert.Equal(t, []string{"forget a"}, f.column(`SELECT kind || ' ' || subscriber_id FROM tasks`))
}

func TestLists(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	f.load(`
configurations:
  java: {factory: {id: com.hardis.adelia.ambss.kafka.Factory}, subscribeTopic: {topics: [t]}}
  pgm: {adeliaPoolName: erp, adeliaPgm: {objectFileName: EAP12, javaPackage: com.acme, customObjectMapper: json}}
subscribers:
  sensor1: {config: {$ref: [/configurations/pgm, /configurations/java]}}
  sensor2: {startOnCreation: false, config: {$ref: [/configurations/java], handler: {program: {name: EAP12x}}}}
  other: {config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {sql: {pool: erp, statement: select 1}}}}
`, catalog.ImportOptions{})
	for filter, want := range map[catalog.Filter]string{
		{}:                                   "java pgm | other sensor1 sensor2",
		{ID: "sensor"}:                       "|",
		{ID: "sensor.|j.*"}:                  "java | sensor1 sensor2",
		{FactoryID: `com\.hardis.*`}:         "java | sensor1 sensor2",
		{FactoryID: "kafka"}:                 "java | sensor1 sensor2",
		{ObjectFileName: `EAP\d+`}:           "pgm | sensor1",
		{ObjectFileName: ".*"}:               "pgm | sensor1 sensor2",
		{JavaPackage: "com.acme"}:            "pgm | sensor1",
		{CustomObjectMapper: "json"}:         "pgm | sensor1",
		{AdeliaPoolName: "erp"}:              "pgm | other sensor1",
		{ID: "s.*", StateCode: 2}:            "| sensor1",
		{ID: "s.*", StateCode: 3}:            "|",
		{ID: "s.*", Phase: "stopped"}:        "| sensor2",
		{ID: "[so].*", Configuration: "pgm"}: "| sensor1",
		{Limit: 1, After: "other"}:           "pgm | sensor1",
	} {
		configurations, err := f.Configurations(ctx, filter)
		require.NoError(t, err)
		subscribers, err := f.Subscribers(ctx, filter, catalog.Deduced)
		require.NoError(t, err)
		var ids []string
		for _, item := range configurations.Items {
			ids = append(ids, item.ID)
		}
		ids = append(ids, "|")
		for _, item := range subscribers.Items {
			ids = append(ids, item.ID)
		}
		assert.Equal(t, want, strings.Join(ids, " "), "%+v", filter)
	}
	page, err := f.Subscribers(ctx, catalog.Filter{Limit: 2}, catalog.AsWritten)
	require.NoError(t, err)
	assert.Equal(t, "sensor1", page.Next)
	assert.Equal(t, 3, page.Total)
	assert.NotContains(t, string(page.Items[1].Document), "EAP12")

	referenced, err := f.ConfigurationsOf(ctx, "sensor1")
	require.NoError(t, err)
	assert.Equal(t, []string{"pgm", "java"}, []string{referenced[0].ID, referenced[1].ID})
	origins, err := f.Origins(ctx, "sensor1")
	require.NoError(t, err)
	assert.Contains(t, origins, spec.Origin{Path: "adeliaPoolName", Value: json.RawMessage(`"erp"`), Configuration: "pgm"})

	_, err = f.Subscribers(ctx, catalog.Filter{ID: "a)|(b"}, catalog.Deduced)
	f.refused(err, catalog.Invalid, "id: error parsing")
	_, err = f.Subscribers(ctx, catalog.Filter{Configuration: "gone"}, catalog.Deduced)
	f.refused(err, catalog.NotFound, "gone")
}

func TestNoSubscriberKeepsAStaleConfiguration(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	f.load(file(broker("1s")), catalog.ImportOptions{})
	for round := range 15 {
		timeout := fmt.Sprintf("%ds", round+2)
		var group errgroup.Group
		group.Go(func() error { return f.UpdateConfiguration(ctx, actor, "broker", []byte(broker(timeout)), restart) })
		for i := range 4 {
			group.Go(func() error {
				_, err := f.CreateSubscriber(ctx, actor, []byte(subscriber(fmt.Sprint("s", round, "-", i), true)))
				return err
			})
		}
		require.NoError(t, group.Wait())
		require.Equal(t, []string{timeout}, f.column(`SELECT DISTINCT config #>> '{delivery,timeout}' FROM subscribers`))
	}
}

func TestResealRestartsNothing(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	own := strings.Replace(subscriber("own", true), `"log":{}`, `"http":{"url":"http://u:MARKER@h"}`, 1)
	f.load(file(broker("1s"), subscriber("a", true), subscriber("gone", false), own), catalog.ImportOptions{})
	require.NoError(t, f.DeleteSubscriber(ctx, actor, "gone", catalog.DeleteOptions{Purge: true}))
	require.NoError(t, f.UpdateConfiguration(ctx, actor, "broker", []byte(broker("2s")), restart))
	const everything = `SELECT s::text FROM subscribers s UNION ALL SELECT c::text FROM configurations c UNION ALL SELECT t::text FROM tasks t`
	assert.NotContains(t, strings.Join(f.column(everything), ""), "MARKER")
	before := f.generations()

	_, err := catalog.New(f.pool, keyring(t, 2)).Reseal(ctx, actor)
	f.refused(err, catalog.Invalid, "which this node lacks")
	done, err := catalog.New(f.pool, keyring(t, 2, 1)).Reseal(ctx, actor)
	require.NoError(t, err)
	assert.Equal(t, wire.Resealed{Key: keyring(t, 2).IDs()[0], Secrets: 2, Configurations: 1, Subscribers: 2}, done)
	assert.Equal(t, before, f.generations())
	assert.NotContains(t, strings.Join(f.column(everything), ""), keyring(t, 1).IDs()[0])
	for _, config := range f.column(`SELECT unnest(ARRAY[config, held_config]) FROM subscribers`) {
		plan, err := spec.Load(json.RawMessage(config), spec.Secrets{Keys: keyring(t, 2)})
		require.NoError(t, err)
		assert.Contains(t, plan.Secrets, "MARKER")
	}
	f.Catalog = catalog.New(f.pool, keyring(t, 2))
	assert.Empty(t, f.load(file(broker("2s"), subscriber("a", true), own), catalog.ImportOptions{}).Changes)
}
