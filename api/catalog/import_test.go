package catalog_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/spec"
)

func summary(report wire.Report) (lines []string) {
	for _, change := range report.Changes {
		lines = append(lines, fmt.Sprint(change.Action, " ", change.ID))
	}
	return lines
}

func TestImportTouchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	original := file(broker("1s"), subscriber("a", true), subscriber("b", true))
	assert.Equal(t, []string{"create broker", "create a", "create b"}, summary(f.load(original, catalog.ImportOptions{DryRun: true})))
	assert.Empty(t, f.column(`SELECT id FROM configurations UNION SELECT object FROM audit_log`))
	f.load(original, catalog.ImportOptions{})
	require.NoError(t, f.Stop(ctx, actor, "b", catalog.StopOptions{}))
	const everything = `SELECT s::text FROM subscribers s UNION ALL SELECT c::text FROM configurations c UNION ALL SELECT a::text FROM audit_log a`
	before := f.column(everything)
	assert.Equal(t, wire.Report{Changes: []wire.Change{}, Unchanged: 3}, f.load(original, catalog.ImportOptions{}))

	edited := strings.Replace(file(broker("2s"), subscriber("b", true)), "MARKER", "OTHER", 1)
	mask := json.RawMessage(`"********"`)
	report := f.load(edited, catalog.ImportOptions{DryRun: true})
	assert.Equal(t, []string{"update broker", "inherit b", "inherit a"}, summary(report))
	assert.Equal(t, []spec.Difference{
		{Path: "brokerConnection.password", Before: mask, After: mask},
		{Path: "delivery.timeout", Before: json.RawMessage(`"1s"`), After: json.RawMessage(`"2s"`)},
	}, report.Changes[0].Differences)
	assert.True(t, report.NeedsRestart)
	_, err := f.Import(ctx, actor, []byte(edited), catalog.ImportOptions{})
	f.refused(err, catalog.WrongState, "(a)")
	assert.Equal(t, before, f.column(everything))

	f.load(edited, catalog.ImportOptions{Restart: true})
	assert.Equal(t, []string{"a t 2s", "b f 2s"}, f.column(`SELECT concat_ws(' ', id, started, config #>> '{delivery,timeout}', rollout) FROM subscribers ORDER BY id`))

	generations := f.generations()
	respelled := strings.Replace(subscriber("a", true), `"config"`, `"replicas":1,"config"`, 1)
	assert.Equal(t, []string{"update a"}, summary(f.load(file("", respelled), catalog.ImportOptions{})))
	assert.Equal(t, generations, f.generations(), "what a worker would not notice restarts nothing")
}

func TestImportIsAllOrNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Import(t.Context(), actor, []byte(`configurations:
  good: {factory: {id: nats}, subscribeTopic: {subjects: [s]}}
  bad: {delivery: {timeout: 5}}
subscribers:
  fine: {config: {$ref: [/configurations/good], handler: {log: {}}}}
  innocent: {config: {$ref: [/configurations/bad]}}
  lacking: {config: {$ref: [/configurations/good]}}
  fine: {}
`), catalog.ImportOptions{})
	var found []string
	for _, problem := range f.refused(err, catalog.Invalid, "line 3: configurations[bad].delivery.timeout") {
		found = append(found, fmt.Sprint(problem.Line, " ", problem.Path))
	}
	assert.Equal(t, []string{"3 configurations[bad].delivery.timeout", "7 subscribers[lacking].config.handler", "8 subscribers.fine"}, found)
	assert.Empty(t, f.column(`SELECT id FROM configurations UNION SELECT id FROM subscribers`))
}

func TestPruneRemovesOnlyItsSet(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	team := catalog.ImportOptions{Set: "team", Prune: true}
	f.load(file(broker("1s"), subscriber("a", true), subscriber("b", true)), team)
	f.load(file("", subscriber("theirs", false)), catalog.ImportOptions{Set: "others"})
	f.load(file("", subscriber("loose", false)), catalog.ImportOptions{})

	_, err := f.Import(ctx, actor, []byte(file("")), catalog.ImportOptions{Prune: true})
	f.refused(err, catalog.Invalid, "needs a set")
	_, err = f.Import(ctx, actor, []byte(file(broker("1s"), subscriber("a", true))), team)
	f.refused(err, catalog.WrongState, "(b)")
	team.Restart = true
	_, err = f.Import(ctx, actor, []byte(file("")), team)
	f.refused(err, catalog.WrongState, "is referenced by")

	assert.Equal(t, []string{"adopt loose", "delete b"}, summary(f.load(file(broker("1s"), subscriber("a", true), subscriber("loose", false)), team)))
	assert.Equal(t, []string{"a team", "loose team", "theirs others"}, f.column(`SELECT id || ' ' || import_set FROM subscribers ORDER BY id`))
	exported, err := f.Export(ctx, "others")
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(exported), "- id:"))

	f.load(file(""), catalog.ImportOptions{Set: "others", Prune: true})
	assert.Equal(t, []string{"delete broker", "delete a", "delete loose"}, summary(f.load(file(""), team)))
}

func TestExportRestoresEverything(t *testing.T) {
	t.Parallel()
	f, restored, ctx := newFixture(t), newFixture(t), t.Context()
	own := strings.Replace(subscriber("own", true), `"log":{}`, `"http":{"url":"http://u:MARKER@h","headers":{"A":{"secret":"file"}}}`, 1)
	f.load(file(broker("1s"), subscriber("a", true), own), catalog.ImportOptions{})
	require.NoError(t, f.Stop(ctx, actor, "a", catalog.StopOptions{}))
	exported, err := f.Export(ctx, "")
	require.NoError(t, err)
	assert.NotContains(t, string(exported), "MARKER")
	assert.Empty(t, f.load(string(exported), catalog.ImportOptions{}).Changes)

	_, err = catalog.New(restored.pool, keyring(t, 2)).Import(ctx, actor, exported, catalog.ImportOptions{})
	f.refused(err, catalog.Invalid, "which this node lacks")
	restored.load(string(exported), catalog.ImportOptions{})
	const running = `SELECT concat_ws(' ', id, config, needs, replicas, started) FROM subscribers ORDER BY id`
	assert.Equal(t, f.column(running), restored.column(running))
	again, err := restored.Export(ctx, "")
	require.NoError(t, err)
	assert.Equal(t, string(exported), string(again))
}

func tenThousand() string {
	var text strings.Builder
	text.WriteString("configurations:\n  - " + broker("1s") + "\nsubscribers:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, `  - id: s%d
    config:
      $ref: [/configurations/broker]
      brokerConfig:
        subscribeTopic: {topics: [t%[1]d]}
      handler:
        http: {url: "http://localhost:9000/%[1]d", bearerToken: token%[1]d}
      delivery: {key: json.customerId}
`, i)
	}
	return text.String()
}

func BenchmarkImportTenThousand(b *testing.B) {
	text := tenThousand()
	for b.Loop() {
		b.StopTimer()
		f := newFixture(b)
		b.StartTimer()
		f.load(text, catalog.ImportOptions{})
	}
}

func BenchmarkAmongTenThousand(b *testing.B) {
	f, ctx := newFixture(b), b.Context()
	f.load(tenThousand(), catalog.ImportOptions{})
	measure := func(name string, operation func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, operation())
			}
		})
	}
	same := []byte(tenThousand())
	measure("ImportUnchanged", func() error { _, err := f.Import(ctx, actor, same, catalog.ImportOptions{}); return err })
	measure("Export", func() error { _, err := f.Export(ctx, ""); return err })
	measure("Read", func() error { _, err := f.Subscriber(ctx, "s5000", catalog.Deduced); return err })
	measure("ListInPhase", func() error {
		_, err := f.Subscribers(ctx, catalog.Filter{Phase: "pending", Limit: 50}, catalog.Deduced)
		return err
	})
	measure("FilteredList", func() error {
		_, err := f.Subscribers(ctx, catalog.Filter{ID: `s12\d\d`, FactoryID: "kafka", StateCode: 2}, catalog.Deduced)
		return err
	})
}

// BenchmarkAmongTenThousandOfOneGroup reads subscribers whose states need a search
// for others that share their messages.
func BenchmarkAmongTenThousandOfOneGroup(b *testing.B) {
	f := newFixture(b)
	f.load(strings.ReplaceAll(tenThousand(), "{topics:", "{group: shared, topics:"), catalog.ImportOptions{})
	for name, filter := range map[string]catalog.Filter{"PageOf50": {Limit: 50}, "All": {}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := f.Subscribers(b.Context(), filter, catalog.Deduced)
				require.NoError(b, err)
			}
		})
	}
}

// BenchmarkEditOfAConfiguration changes one that 100,000 started subscribers share.
func BenchmarkEditOfAConfiguration(b *testing.B) {
	f := newFixture(b)
	for part := range 10 {
		f.load(strings.ReplaceAll(tenThousand(), "id: s", fmt.Sprintf("id: p%d-s", part)), catalog.ImportOptions{})
	}
	f.column(`ANALYZE`)
	for seconds := 2; b.Loop(); seconds++ {
		edited := broker(fmt.Sprintf("%ds", seconds))
		require.NoError(b, f.UpdateConfiguration(b.Context(), actor, "broker", []byte(edited), catalog.UpdateOptions{Restart: true}))
	}
}
