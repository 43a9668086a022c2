// Package parking keeps the delivery engine's parked messages in PostgreSQL.
package parking

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/db"
	"subfleet/worker/delivery"
)

const (
	queryTimeout = 30 * time.Second
	rekeyBytes   = 4 << 20
	// olderWorkerInTheWay is the SQLSTATE with which the trigger renew_needs refuses a write.
	olderWorkerInTheWay = "55006"
)

// ErrDisowned means that the claim of Options has ended.
var ErrDisowned = errors.New("its worker no longer holds the claim")

// Options says whose messages a Store keeps.
type Options struct {
	Database *pgxpool.Pool
	// Subscriber, Replica and Epoch name the claim, without which nothing is changed.
	Subscriber string
	Replica    int32
	Epoch      int64
	// KeyRule differs whenever the settings give messages other keys. It is not empty.
	KeyRule string
	// Scrub makes a handler's answer fit to store.
	Scrub func(string) string
	// InTurn runs a query once the worker can spare a connection for it.
	InTurn func(ctx context.Context, query func() error) error
}

// Store implements delivery.ParkingStore.
type Store struct {
	Options
	// Only the query that every start makes is prepared, since the best plan
	// for the others changes as fast as the table's size.
	prepared, queries *db.Queries
}

// NewStore returns the store for one feed.
func NewStore(options Options) *Store {
	return &Store{Options: options, prepared: db.New(options.Database), queries: db.Replanned(options.Database)}
}

// ask runs a query in turn and with a deadline.
func ask[Params, Rows any](ctx context.Context, s *Store, query func(context.Context, Params) (Rows, error), params Params) (rows Rows, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = s.InTurn(ctx, func() error {
		rows, err = query(ctx, params)
		return err
	})
	return rows, err
}

// Open implements delivery.ParkingStore.
func (s *Store) Open(ctx context.Context, names []string, rekey func(context.Context, *delivery.Parked) error) ([]delivery.OpenedLane, error) {
	token := rand.Int64()
	rows, err := ask(ctx, s, s.prepared.OpenParkingLanes, db.OpenParkingLanesParams{
		Names: names, Token: token, KeyRule: s.KeyRule, SubscriberID: s.Subscriber, Replica: s.Replica, Epoch: s.Epoch,
	})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, ErrDisowned
	}
	lanes := make([]delivery.OpenedLane, len(rows))
	for i, row := range rows {
		id := delivery.LaneID{ID: row.ID, Token: token}
		lanes[i] = delivery.OpenedLane{LaneID: id, Name: row.Name, Bytes: int(row.Bytes), Requests: row.Requests, SeveralKeys: row.SeveralKeys}
		if row.Messages == 0 {
			continue
		}
		if row.KeyRule != s.KeyRule {
			if err := s.rekeyLane(ctx, id, rekey); err != nil {
				return nil, err
			}
		}
		if lanes[i].Keys, err = s.Keys(ctx, id); err != nil {
			return nil, err
		}
	}
	return lanes, nil
}

func (s *Store) rekeyLane(ctx context.Context, lane delivery.LaneID, rekey func(context.Context, *delivery.Parked) error) error {
	for after := int64(0); ; {
		rows, err := ask(ctx, s, s.queries.ReadParkedInOrder, db.ReadParkedInOrderParams{LaneID: lane.ID, After: after, MostBytes: rekeyBytes})
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			_, err := ask(ctx, s, s.queries.SetKeyRule, db.SetKeyRuleParams{ID: lane.ID, Token: lane.Token, KeyRule: s.KeyRule})
			return err
		}
		params := db.RekeyParkedParams{LaneID: lane.ID, Token: lane.Token}
		for _, row := range rows {
			parked := fromRow(db.ReadParkedRow(row))
			if err := rekey(ctx, &parked); err != nil {
				return err
			}
			params.OldHashes, params.Places = append(params.OldHashes, row.KeyHash), append(params.Places, row.Place)
			params.NewHashes, params.OrderingKeys = append(params.NewHashes, int64(parked.KeyHash)), append(params.OrderingKeys, []byte(parked.Key))
			after = row.Place
		}
		if _, err := ask(ctx, s, s.queries.RekeyParked, params); err != nil {
			return err
		}
	}
}

// Keys implements delivery.ParkingStore.
func (s *Store) Keys(ctx context.Context, lane delivery.LaneID) ([]delivery.StoredKey, error) {
	rows, err := ask(ctx, s, s.queries.ListParkedKeys, lane.ID)
	keys := make([]delivery.StoredKey, len(rows))
	for i, row := range rows {
		keys[i] = delivery.StoredKey{
			Hash: uint64(row.KeyHash), Messages: int(row.Messages), LastPlace: row.LastPlace,
			Blocking: row.Blocking, Received: row.ReceivedAt, RetryAt: orZero(row.RetryAt), Skips: row.Skips,
		}
	}
	return keys, err
}

// NoteSeveralKeys implements delivery.ParkingStore.
func (s *Store) NoteSeveralKeys(ctx context.Context) error {
	_, err := ask(ctx, s, s.queries.NoteSeveralKeys, db.NoteSeveralKeysParams{SubscriberID: s.Subscriber, KeyRule: s.KeyRule})
	return err
}

// Write implements delivery.ParkingStore.
func (s *Store) Write(ctx context.Context, write *delivery.ParkingWrite) ([]delivery.LaneID, error) {
	params := db.WriteParkingParams{SubscriberID: s.Subscriber, Write: write.Number}
	for _, lane := range write.Lanes {
		params.Lanes, params.Tokens = append(params.Lanes, lane.ID), append(params.Tokens, lane.Token)
		params.MessageChanges, params.ByteChanges = append(params.MessageChanges, int64(lane.Messages)), append(params.ByteChanges, int64(lane.Bytes))
		params.BlockedKeys = append(params.BlockedKeys, int64(lane.BlockedKeys))
	}
	for i := range write.Put {
		s.appendRow(&params, &write.Put[i])
	}
	for _, gone := range write.Remove {
		params.GoneLanes, params.GonePlaces = append(params.GoneLanes, gone.Lane), append(params.GonePlaces, gone.Place)
		params.GoneKeyHashes = append(params.GoneKeyHashes, int64(gone.KeyHash))
	}
	rows, err := ask(ctx, s, s.queries.WriteParking, params)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == olderWorkerInTheWay {
		_, dismissing := ask(ctx, s, s.queries.DismissOlderWorkers, write.Lanes[0].ID)
		return nil, errors.Join(err, dismissing)
	}
	owned := make([]delivery.LaneID, len(rows))
	for i, row := range rows {
		owned[i] = delivery.LaneID(row)
	}
	return owned, err
}

// Read implements delivery.ParkingStore.
func (s *Store) Read(ctx context.Context, pages []delivery.KeyPage, mostBytes int) ([]delivery.Parked, error) {
	params := db.ReadParkedParams{MostBytes: int64(mostBytes)}
	for _, page := range pages {
		params.Lanes, params.Tokens = append(params.Lanes, page.Lane.ID), append(params.Tokens, page.Lane.Token)
		params.KeyHashes, params.Counts = append(params.KeyHashes, int64(page.KeyHash)), append(params.Counts, int32(page.Count))
	}
	rows, err := ask(ctx, s, s.queries.ReadParked, params)
	parked := make([]delivery.Parked, len(rows))
	for i, row := range rows {
		parked[i] = fromRow(row)
	}
	return parked, err
}
