package try

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

func brokerOnly(t testing.TB, stream *traffic.Stream, url string) string {
	return toJSON(t, fleet.Object{
		"factory": fleet.Object{"id": stream.Factory.ID}, "brokerConnection": stream.Connection(url), "subscribeTopic": stream.Topic,
		"delivery": fleet.Object{"filter": "json.card != ''"},
	})
}

func TestAPeekNeedsOnlyABrokerAndLeavesNothingInPostgreSQL(t *testing.T) {
	s := newScene(t)
	stream := traffic.NewStream(t, "jetstream", traffic.Broker(t, "jetstream", false))
	require.NoError(t, stream.Publish(t.Context(), message.Message{Body: []byte(`{"card": "private-4111"}`)}, message.Message{Body: []byte(`{"card": ""}`)}))
	config := brokerOnly(t, stream, stream.URL)

	trial := s.try(config, `"peek": {}`)
	require.Len(t, trial.Results, 2)
	assert.Equal(t, []wire.Outcome{wire.OutcomeCall, wire.OutcomeFiltered}, []wire.Outcome{trial.Results[0].Outcome, trial.Results[1].Outcome})
	assert.Equal(t, []string{"config.handler"}, pathsOf(trial.Problems))
	assert.Equal(t, trial.Results[0], s.one(config, toJSON(t, trial.Results[0].Message)))
	assert.Contains(t, s.try(config, `"peek": {"position": "3"}`).Peek.Note, "no message")
	s.Do(route, request(config, `"peek": {"position": "4"}`)).Fails(400, "ends before 3")

	audit := s.Do("GET audit?action=peek&actor=admin-1").Is(200).Body
	assert.Contains(t, audit, stream.Name)
	assert.Contains(t, audit, `"password":"********"`)
	// The files hold dead rows too, and the WAL all that was ever logged.
	s.Exec("CHECKPOINT")
	holding := func(text string) int {
		return apitest.Value[int](s.Node, `SELECT count(*) FROM (
			SELECT pg_relation_filepath(oid) FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 't')
			UNION ALL SELECT 'pg_wal/' || pg_walfile_name(pg_current_wal_lsn())
		) files (path) WHERE position($1 IN pg_read_binary_file(path)) > 0`, []byte(text))
	}
	assert.Positive(t, holding(stream.Name))
	assert.Zero(t, holding("private-4111"))
}

func TestAPeekSaysWhyItHasNothing(t *testing.T) {
	s := newScene(t)
	stream := traffic.NewStream(t, "nats", traffic.Broker(t, "nats", false))
	quiet := s.try(brokerOnly(t, stream, stream.URL), `"peek": {"wait": "10ms"}`)
	assert.Equal(t, &wire.Peeked{Live: true, Note: "nothing was published in 10ms; a longer wait may hear more"}, quiet.Peek)
	s.Do(route, request(brokerOnly(t, stream, stream.URL), `"peek": {"position": "earliest"}`)).Fails(409, "keeps nothing", "tail")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	s.Do(route, request(brokerOnly(t, stream, "nats://"+listener.Addr().String()), `"peek": {}`)).Fails(502, "connection refused")
}

func TestAPeekBeginsWhereASeekThatWaitsWillLead(t *testing.T) {
	s := newScene(t)
	stream := traffic.NewStream(t, "jetstream", traffic.Broker(t, "jetstream", false))
	require.NoError(t, stream.Publish(t.Context(), message.Message{Body: []byte("1")}, message.Message{Body: []byte("2")}))
	s.Do("POST subscribers", toJSON(t, fleet.Object{"id": "orders", "startOnCreation": false, "config": fleet.Object{
		"factory": fleet.Object{"id": "jetstream"}, "brokerConnection": stream.Connection(stream.URL), "subscribeTopic": stream.Topic,
		"handler": fleet.Object{"log": fleet.Object{}},
	}})).Is(201)
	peek := func(seek, position string) wire.Trial {
		s.Exec(`UPDATE subscribers SET seek = '` + seek + `'`)
		return apitest.Decode[wire.Trial](s.Do(route, `{"subscriber": {"id": "orders"}, "peek": {"position": "`+position+`"}}`).Is(200))
	}
	next := peek("2", "")
	require.Len(t, next.Results, 1)
	assert.Equal(t, "2", *next.Results[0].Message.Body)
	assert.Contains(t, next.Peek.Note, "seek")
	assert.Empty(t, peek("latest", "").Results)
	assert.Len(t, peek("latest", "earliest").Results, 2)
}
