package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/db"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// start returns a bus on which the clients a and b subscribe to the topic t.
func start(t *testing.T) (*pgxpool.Pool, *Publisher, *Queues) {
	t.Parallel()
	pool, err := db.Connect(t.Context(), servers.Database(t), 12)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(t.Context(), `
		INSERT INTO bus_clients VALUES ('a', '', '', '', '', false), ('b', '', '', '', '', false);
		INSERT INTO bus_queues (topic, client_id, max_messages) SELECT 't', id, 1000000 FROM bus_clients ORDER BY id`)
	require.NoError(t, err)
	return pool, run(t, pool), NewQueues(pool)
}

func run(t *testing.T, pool *pgxpool.Pool) *Publisher {
	publisher := NewPublisher(pool)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { publisher.Run(t.Context()) })
	return publisher
}

func anyone(context.Context, string) error { return nil }

func TestAnIndexCountsByPriorityAndThenAge(t *testing.T) {
	pool, publisher, queues := start(t)
	ctx := t.Context()
	own, err := queues.OfClient(ctx, "a")
	require.NoError(t, err)
	var model []Message
	rapid.Check(t, func(t *rapid.T) {
		switch rapid.IntRange(0, 4).Draw(t, "step") {
		case 0:
			require.NoError(t, queues.sweep(ctx))
		case 1:
			_, err := pool.Exec(ctx, `SELECT setval('bus_message_ids', nextval('bus_message_ids') + 4093)`)
			require.NoError(t, err)
		default:
			for _, priority := range rapid.SliceOfN(rapid.Int32Range(-1, 1), 1, 4).Draw(t, "priorities") {
				msg := Message{Topic: "t", Priority: priority, Body: []byte(strconv.Itoa(len(model)) + rapid.String().Draw(t, "body"))}
				require.NoError(t, publisher.Publish(ctx, Publication{Message: msg, Trusted: true})[0].Err)
				model = append(model, msg)
			}
		}
		slices.SortStableFunc(model, func(a, b Message) int { return cmp.Compare(b.Priority, a.Priority) })
		index := rapid.IntRange(0, len(model)).Draw(t, "index")
		found, err := queues.At(ctx, own[0], int64(index))
		require.NoError(t, err)
		if index == len(model) {
			require.Nil(t, found)
			return
		}
		require.Equal(t, model[index], found.Message)
		if rapid.Bool().Draw(t, "delete") {
			removed, err := queues.Delete(ctx, found.ID, anyone)
			require.NoError(t, err)
			require.True(t, removed)
			model = slices.Delete(model, index, index+1)
		}
	})
}

func TestNothingIsLeftWhenPublishersRemoversAndSweepersRace(t *testing.T) {
	pool, first, queues := start(t)
	ctx := t.Context()
	var racing sync.WaitGroup
	for _, publisher := range []*Publisher{first, run(t, pool), run(t, pool)} {
		racing.Go(func() {
			for range 60 {
				batch := []Publication{{Trusted: true, Message: Message{Topic: "t"}}, {Trusted: true, Message: Message{Topic: "t", Priority: 1}}}
				assert.NoError(t, publisher.Publish(ctx, batch...)[1].Err)
			}
		})
	}
	for remover := range int32(6) {
		racing.Go(func() {
			for range 30 {
				_, err := queues.Purge(ctx, 1+remover%2, 7)
				assert.NoError(t, err)
				assert.NoError(t, queues.sweep(ctx))
			}
		})
	}
	racing.Wait()
	_, err := pool.Exec(ctx, `UPDATE bus_queues SET client_id = NULL, dropped_at = now() - interval '1 hour'`)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, queues.sweep(ctx))
	}
	for _, table := range []string{"bus_messages", "bus_copies", "bus_shares", "bus_blocks", "bus_depths", "bus_queues"} {
		var rows int
		require.NoError(t, pool.QueryRow(ctx, "SELECT count(*) FROM "+table).Scan(&rows))
		assert.Zero(t, rows, table)
	}
}

func TestAnIDFromAnotherDatabaseNamesNothing(t *testing.T) {
	_, publisher, queues := start(t)
	id := publisher.Publish(t.Context(), Publication{Trusted: true, Message: Message{Topic: "t"}})[0].ID
	id.Queue = 1
	stale := id
	stale.stamp++
	for i, id := range []ID{stale, id} {
		parsed, err := ParseID(id.String())
		require.NoError(t, err)
		removed, err := queues.Delete(t.Context(), parsed, anyone)
		require.NoError(t, err)
		assert.Equal(t, i == 1, removed)
	}
}

func FuzzTagsAndArgumentsHoldAnyBytes(f *testing.F) {
	f.Add("", []byte(" [1]"))
	f.Add("a\x00", []byte("\xff\""))
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		tags := []message.Header{{Name: name, Value: append([]byte{}, value...)}, {Name: string(value), Value: []byte{}}}
		assert.Equal(t, tags, unpackTags(packTags(tags)))
		var arguments []json.RawMessage
		assert.NoError(t, json.Unmarshal(RembusArguments(value), &arguments))
	})
}

func TestAFullQueueIsNamedOnlyToThoseWhoMayKnowIt(t *testing.T) {
	pool, publisher, _ := start(t)
	_, err := pool.Exec(t.Context(), `
		INSERT INTO subscribers (id, document, config, needs, replicas, started)
		VALUES ('red/orders', '{}', '{"factory": {"id": "bus"}, "brokerConfig": {"subscribeTopic": {"topics": ["red"]}}}', '{}', 1, false);
		UPDATE bus_queues SET max_messages = 1`)
	require.NoError(t, err)
	refusal := func(topic string, p Publication) string {
		p.Topic, p.Trusted = topic, true
		err := publisher.Publish(t.Context(), p, p)[1].Err
		require.Equal(t, Full, ReasonOf(err))
		return err.Error()
	}
	assert.Contains(t, refusal("t", Publication{}), `the client "a"`)
	assert.NotContains(t, refusal("t", Publication{Confined: true}), "client")
	assert.Contains(t, refusal("red", Publication{ByAdmin: true}), "red/orders")
	assert.NotContains(t, refusal("red", Publication{}), "orders")
	assert.NotContains(t, refusal("red", Publication{Confined: true}), "orders")
}
