package bus_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/drivers/bus"
	"subfleet/drivers/drivertest"
	"subfleet/message"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// harness gives each scene a pool of its own, and so its own watcher.
func harness(t *testing.T) drivertest.Harness {
	url := servers.Database(t)
	return drivertest.Harness{
		Factory: bus.Factory,
		// The bus has no deadline; this outlasts a poll.
		Deadline: time.Second,
		Broker: func(t *testing.T, _ drivertest.Need) drivertest.Broker {
			pool, err := db.Connect(context.Background(), url, 4)
			require.NoError(t, err)
			t.Cleanup(pool.Close)
			return drivertest.Broker{Database: pool, Topic: func(_ *testing.T, name string) (string, drivertest.Object) {
				return name, drivertest.Object{"topics": []string{name}}
			}}
		},
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(t))
}

func count(t *testing.T, pool *pgxpool.Pool, table string) (rows int) {
	require.NoError(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM "+table).Scan(&rows))
	return rows
}

// The late message is also one that nobody announces.
func TestALowerIDThatCommitsLateIsDelivered(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	r := s.Subscribe()
	queues, err := db.New(s.Broker.Database).ListBusQueuesOfSubscriber(t.Context(), s.Name)
	require.NoError(t, err)
	late, err := s.Broker.Database.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = late.Rollback(context.Background()) }()
	_, err = late.Exec(t.Context(), `
		WITH m AS (INSERT INTO bus_messages (id, priority, size, sender, content_type, body)
		           VALUES (nextval('bus_message_ids'), 0, 1, '', '', '0') RETURNING id),
		     d AS (INSERT INTO bus_depths VALUES ($1, 99, 1))
		INSERT INTO bus_copies SELECT $1, 0, id FROM m`, queues[0].ID)
	require.NoError(t, err)

	s.Send(1, 3)
	r.Ack(r.Expect(1, 3))
	require.NoError(t, late.Commit(t.Context()))
	r.Expect(0, 1)
}

func TestAPayloadIsStoredOnceAndGoesWithItsLastCopy(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	other := s.Worker()
	other.Subscription.Subscriber = "other"
	first, second := s.Subscribe(), other.Subscribe()
	s.Send(0, 10)
	rows := func() []int {
		pool := s.Broker.Database
		return []int{count(t, pool, "bus_messages"), count(t, pool, "bus_copies"), count(t, pool, "bus_shares")}
	}
	assert.Equal(t, []int{10, 20, 10}, rows())
	first.Ack(first.Expect(0, 10))
	assert.Equal(t, []int{10, 10, 10}, rows())
	second.Ack(second.Expect(0, 10))
	assert.Equal(t, []int{0, 0, 0}, rows())
}

func TestOrderHoldsAcrossTopics(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	s.SubscribeTopic["topics"] = []string{"even", "odd"}
	r := s.Subscribe()
	messages := drivertest.Numbered(0, 20)
	for i := range messages {
		messages[i].Topic = []string{"even", "odd"}[i%2]
	}
	s.Publish(messages...)
	assert.Equal(t, "odd", r.Expect(0, 20)[19].Topic)
}

func TestConsumersOutliveTheirListener(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	r := s.Subscribe()
	s.Eventually(func(c *assert.CollectT) {
		assert.Equal(c, 1, count(t, s.Broker.Database, `(
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE '-- name: ListBusQueuesWithCopies%') ended`))
	})
	s.Send(0, 3)
	r.Expect(0, 3)
}

func TestOnlyWhatCanNeverBeStoredIsRefusedForGood(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	r := s.Subscribe()
	errs := s.TryPublish(
		message.Message{Body: make([]byte, 5<<20)}, message.Message{Topic: "a\x00b"},
		message.Message{Topic: "unknown"}, message.Message{Body: []byte("0")},
	)
	require.ErrorIs(t, errs[0], drivers.ErrRefused)
	require.ErrorIs(t, errs[1], drivers.ErrRefused)
	require.ErrorContains(t, errs[2], `no topic "unknown"`)
	require.NotErrorIs(t, errs[2], drivers.ErrRefused)
	require.NoError(t, errs[3])
	r.Expect(0, 1)
}

func TestAnAbandonedQueueHoldsNobodyUpAndReportsItsGap(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	s.SubscribeTopic["maxMessages"] = 3
	s.Subscribe().Close(drivers.Leaving)
	s.Send(0, 5)
	w := s.Worker()
	r := w.Subscribe()
	r.Ack(r.Expect(0, 3))
	require.Len(t, w.Gaps(), 1)
	s.Send(5, 6)
	r.Expect(5, 6)
}

func TestAnAttachmentThatIsLeftOutIsAGap(t *testing.T) {
	t.Parallel()
	for encoding, gaps := range map[string]int{"body": 1, "envelope": 0} {
		s := harness(t).Scene(t, drivertest.Plain)
		s.SubscribeTopic["encoding"] = encoding
		s.Subscribe().Close(drivers.Moving)
		s.Send(0, 2)
		_, err := s.Broker.Database.Exec(t.Context(), "UPDATE bus_messages SET attachment = 'photo' WHERE body = '1'")
		require.NoError(t, err)
		w := s.Worker()
		w.Subscribe().Take(2)
		assert.Len(t, w.Gaps(), gaps, encoding)
	}
}

// buggyTracer panics once it is armed: in the next query, or in the next request to the pool.
type buggyTracer struct{ inQuery, inPool atomic.Bool }

func panicIf(ctx context.Context, armed *atomic.Bool) context.Context {
	if armed.Swap(false) {
		panic("a bug")
	}
	return ctx
}

func (b *buggyTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return panicIf(ctx, &b.inQuery)
}

func (b *buggyTracer) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	return panicIf(ctx, &b.inPool)
}

func (*buggyTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (*buggyTracer) TraceAcquireEnd(context.Context, *pgxpool.Pool, pgxpool.TraceAcquireEndData) {}

func TestAPanicEndsOnlyOneSubscriptionOrPublish(t *testing.T) {
	t.Parallel()
	s := harness(t).Scene(t, drivertest.Plain)
	config, tracer := s.Broker.Database.Config(), new(buggyTracer)
	config.ConnConfig.Tracer = tracer
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	s.Broker.Database = pool

	r := s.Subscribe()
	// Nothing but the watcher's poll runs a query now.
	tracer.inQuery.Store(true)
	s.Eventually(func(t *assert.CollectT) { assert.False(t, tracer.inQuery.Load()) })
	require.ErrorIs(t, r.Failure(), drivers.ErrPanic)
	r = s.Subscribe()

	tracer.inPool.Store(true)
	require.ErrorIs(t, s.TryPublish(message.Message{})[0], drivers.ErrPanic)
	s.Send(0, 3)
	r.Expect(0, 3)
}
