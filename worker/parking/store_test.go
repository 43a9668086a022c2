package parking

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/message"
	"subfleet/test/servers"
	"subfleet/worker/delivery"
)

func TestMain(m *testing.M) { servers.Main(m) }

// newOwner returns a store whose claim holds, and a lane that it has opened.
func newOwner(t *testing.T) (*Store, delivery.LaneID) {
	pool, err := db.Connect(t.Context(), servers.Database(t), 2)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	exec(t, pool, `WITH w AS (INSERT INTO workers (name, version, abilities) VALUES ('w', '', '{feature:parking}') RETURNING id)
		INSERT INTO claims (subscriber_id, replica, wanted, wanted_generation, worker_id, epoch) SELECT 'orders', 0, true, 1, id, 1 FROM w`)
	store := NewStore(Options{
		Database: pool, Subscriber: "orders", Epoch: 1, KeyRule: "key",
		Scrub:  func(text string) string { return text },
		InTurn: func(_ context.Context, query func() error) error { return query() },
	})
	return store, open(t, store).LaneID
}

func exec(t *testing.T, pool *pgxpool.Pool, sql string) {
	_, err := pool.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func open(t *testing.T, store *Store) delivery.OpenedLane {
	lanes, err := store.Open(t.Context(), []string{"lane"}, nil)
	require.NoError(t, err)
	return lanes[0]
}

func put(number int64, lane delivery.LaneID, messages ...delivery.Parked) *delivery.ParkingWrite {
	for i := range messages {
		messages[i].Address = delivery.Address{Lane: lane.ID, KeyHash: 1 << 63, Place: 10*number + int64(i)}
	}
	return &delivery.ParkingWrite{Number: number, Put: messages, Lanes: []delivery.LaneChange{{LaneID: lane, Messages: len(messages), Bytes: 100}}}
}

func write(t *testing.T, store *Store, write *delivery.ParkingWrite) []delivery.LaneID {
	owned, err := store.Write(t.Context(), write)
	require.NoError(t, err)
	return owned
}

func read(t *testing.T, store *Store, lane delivery.LaneID, mostBytes int) []delivery.Parked {
	parked, err := store.Read(t.Context(), []delivery.KeyPage{{Lane: lane, KeyHash: 1 << 63, Count: 10}}, mostBytes)
	require.NoError(t, err)
	return parked
}

func TestAMessageComesBackExact(t *testing.T) {
	store, lane := newOwner(t)
	at := time.Unix(1_700_000_000, 0)
	written := put(1, lane,
		delivery.Parked{
			Message: message.Message{
				ID: "\xff\x00", Topic: "t\x00", Key: []byte{}, Body: []byte{0, 255}, ContentType: "a/b", ContentEncoding: "gzip", Time: at,
				Headers:  []message.Header{{Name: `"\`, Value: []byte{0}, Typed: "l"}, {Name: "null"}, {Name: "", Value: []byte{}}},
				Position: message.Position{Partition: 3, Known: true},
			},
			Size: 60, Received: at, Cause: "HTTP 500", Detail: "no", Attempts: 2, Unavailable: 1, Blocking: true, RetryAt: at.Add(time.Hour),
			AttemptLog: []wire.Attempt{{Time: at.UTC(), Answer: "HTTP 500: no", Duration: "1s"}},
		},
		delivery.Parked{Message: message.Message{ID: "2"}, Size: 40, Received: at, AttemptLog: []wire.Attempt{}},
	)
	write(t, store, written)
	assert.Equal(t, written.Put, read(t, store, lane, 100))
	assert.Len(t, read(t, store, lane, 1), 1)
	assert.Equal(t, []delivery.StoredKey{{Hash: 1 << 63, Messages: 2, LastPlace: 11, Blocking: true, Received: at, RetryAt: at.Add(time.Hour)}}, open(t, store).Keys)
}

func TestAWriteThatIsRepeatedOrComesLateChangesNothing(t *testing.T) {
	store, lane := newOwner(t)
	first := put(1, lane, delivery.Parked{}, delivery.Parked{})
	second := &delivery.ParkingWrite{Number: 2, Remove: []delivery.Address{first.Put[0].Address}, Lanes: []delivery.LaneChange{{LaneID: lane, Messages: -1}}}
	for _, w := range []*delivery.ParkingWrite{first, first, second, first, second} {
		assert.Equal(t, []delivery.LaneID{lane}, write(t, store, w))
	}
	opened := open(t, store)
	assert.Equal(t, 100, opened.Bytes)
	assert.Equal(t, 1, opened.Keys[0].Messages)
}

func TestAFormerOwnerIsFenced(t *testing.T) {
	store, lane := newOwner(t)
	write(t, store, put(1, lane, delivery.Parked{}))

	reopened := open(t, store).LaneID
	assert.Empty(t, write(t, store, put(2, lane, delivery.Parked{})), "the lane was opened again")
	assert.Empty(t, read(t, store, lane, 100))

	exec(t, store.Database, "UPDATE claims SET epoch = 2")
	assert.Empty(t, write(t, store, put(2, reopened, delivery.Parked{})), "the claim has moved on")
	_, err := store.Open(t.Context(), []string{"lane"}, nil)
	require.ErrorIs(t, err, ErrDisowned)
	assert.Len(t, read(t, store, reopened, 100), 1)
}

func TestKeysThatAnEditJoinsCountAsOneBlockedKey(t *testing.T) {
	store, lane := newOwner(t)
	twoKeys := put(1, lane, delivery.Parked{Blocking: true}, delivery.Parked{Blocking: true})
	twoKeys.Put[1].KeyHash, twoKeys.Lanes[0].BlockedKeys = 7, 2
	write(t, store, twoKeys)

	store.KeyRule = "strict"
	_, err := store.Open(t.Context(), []string{"lane"}, func(_ context.Context, parked *delivery.Parked) error {
		parked.KeyHash = 0
		return nil
	})
	require.NoError(t, err)
	var blockedKeys int
	require.NoError(t, store.Database.QueryRow(t.Context(), "SELECT blocked_keys FROM parking_lanes").Scan(&blockedKeys))
	assert.Equal(t, 1, blockedKeys)
}

func TestAWorkerThatDoesNotKnowParkingLosesTheSubscriber(t *testing.T) {
	store, lane := newOwner(t)
	exec(t, store.Database, `
		INSERT INTO subscribers (id, document, config, needs, replicas, started) VALUES ('orders', '{}', '{}', '{version:1}', 2, true);
		INSERT INTO workers (name, version, abilities) VALUES ('older', '', '{version:1}');
		UPDATE claims SET worker_id = lastval(), generation = wanted_generation WHERE replica = 1`)
	older := func() (mayClaim, mayStay bool) {
		require.NoError(t, store.Database.QueryRow(t.Context(), `
			SELECT s.needs <@ '{version:1}', c.generation = c.wanted_generation FROM subscribers s, claims c WHERE c.replica = 1`).Scan(&mayClaim, &mayStay))
		return mayClaim, mayStay
	}
	olderTakes := func() bool {
		exec(t, store.Database, "UPDATE claims SET worker_id = NULL WHERE replica = 1")
		taken, err := store.Database.Exec(t.Context(), "UPDATE claims SET worker_id = (SELECT id FROM workers WHERE name = 'older') WHERE replica = 1")
		require.NoError(t, err)
		return taken.RowsAffected() == 1
	}
	first := put(1, lane, delivery.Parked{})
	_, err := store.Write(t.Context(), first)
	require.Error(t, err, "a rebalance could give the older worker this partition")
	assert.Empty(t, read(t, store, lane, 100))
	_, mayStay := older()
	assert.False(t, mayStay)
	assert.False(t, olderTakes(), "it came back before the write was repeated")

	write(t, store, first)
	assert.False(t, olderTakes(), "it had listed the claim before the write")
	// This is how an older API node stores an edit.
	exec(t, store.Database, "UPDATE subscribers SET needs = '{version:1}'")
	mayClaim, _ := older()
	assert.False(t, mayClaim)

	write(t, store, &delivery.ParkingWrite{Number: 2, Remove: []delivery.Address{first.Put[0].Address}, Lanes: []delivery.LaneChange{{LaneID: lane, Messages: -1}}})
	mayClaim, _ = older()
	assert.True(t, mayClaim)
	assert.True(t, olderTakes())
}

func TestSeveralKeysAreRememberedUntilTheKeyIsEdited(t *testing.T) {
	store, _ := newOwner(t)
	assert.False(t, open(t, store).SeveralKeys)
	require.NoError(t, store.NoteSeveralKeys(t.Context()))
	assert.True(t, open(t, store).SeveralKeys)
	store.KeyRule = "another"
	assert.False(t, open(t, store).SeveralKeys)
}

func TestAnOlderWorkerThatTakesAClaimDuringTheFirstWriteIsSeen(t *testing.T) {
	store, lane := newOwner(t)
	exec(t, store.Database, `
		INSERT INTO subscribers (id, document, config, needs, replicas, started) VALUES ('orders', '{}', '{}', '{}', 2, true);
		INSERT INTO workers (name, version, abilities) VALUES ('older', '', '{version:1}')`)
	taking, err := store.Database.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = taking.Rollback(t.Context()) }()
	_, err = taking.Exec(t.Context(), "UPDATE claims SET worker_id = (SELECT id FROM workers WHERE name = 'older') WHERE replica = 1")
	require.NoError(t, err)

	written := make(chan error, 1)
	go func() {
		_, err := store.Write(t.Context(), put(1, lane, delivery.Parked{}))
		written <- err
	}()
	require.Eventually(t, func() (waits bool) {
		const blocked = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))"
		return taking.QueryRow(t.Context(), blocked).Scan(&waits) == nil && waits
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, taking.Commit(t.Context()))
	assert.Error(t, <-written)
	assert.Empty(t, read(t, store, lane, 100))
}
