package postgres

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/message"
)

// RecordsTable is the table, in the pool's database, of the messages that were applied.
const RecordsTable = "subfleet_applied"

// The lock keeps two workers from creating the table at once.
const createRecords = `
SELECT pg_advisory_xact_lock(hashtext('subfleet_applied'));
CREATE TABLE IF NOT EXISTS subfleet_applied (
    subscriber  text COLLATE "C" NOT NULL,
    name        bytea            NOT NULL,
    marks       bit(256)         NOT NULL,
    log         bytea            NOT NULL,
    position    bigint           NOT NULL,
    replica     integer          NOT NULL,
    recorded_at timestamptz      NOT NULL,
    PRIMARY KEY (subscriber, name)
);
CREATE INDEX IF NOT EXISTS subfleet_applied_position ON subfleet_applied (subscriber, log, position)`

// marksInRecord is how many neighbours in a partition share one record, each with
// a bit. A row for each message would cost as much as the message's own.
const marksInRecord = 256

// Records are those of one subscriber, as one of its replicas uses them.
type Records struct {
	pool       *pgxpool.Pool
	subscriber string
	replica    int
	sharing    drivers.Sharing
}

// NewRecords does no I/O.
func NewRecords(pool *pgxpool.Pool, env handlers.Env) *Records {
	return &Records{pool: pool, subscriber: env.DurableName, replica: env.Replica, sharing: env.Sharing}
}

// splitID finds the number after the last slash of an id such as orders/3/1500.
func splitID(id string) (log string, number int64, suffix string, numbered bool) {
	start := strings.LastIndexByte(id, '/') + 1
	end := start
	for end < len(id) && id[end] >= '0' && id[end] <= '9' {
		end++
	}
	if start == 0 || end == start || id[start] == '0' && end > start+1 {
		return "", 0, "", false
	}
	number, err := strconv.ParseInt(id[start:end], 10, 64)
	return id[:start], number, id[end:], err == nil
}

// recordKey names a record: log, the first of its numbers and suffix spell an id.
// A record of one message has the whole id as its suffix, and no log.
type recordKey struct {
	log    string
	first  int64
	suffix string
}

func (k recordKey) name() string {
	if k.log == "" {
		return k.suffix
	}
	return k.log + strconv.FormatInt(k.first, 10) + k.suffix
}

// locate depends on the id alone, since that is all that a stored message is sure to keep.
func (r *Records) locate(id string) (key recordKey, bit int) {
	if log, number, suffix, numbered := splitID(id); numbered && r.sharing == drivers.ByPartition {
		return recordKey{log, number - number%marksInRecord, suffix}, int(number % marksInRecord)
	}
	return recordKey{suffix: id}, 0
}

// positionOf says where a message stands in the order in which its broker delivers.
func (r *Records) positionOf(msg *message.Message) (log string, position int64) {
	log, number, suffix, numbered := splitID(msg.ID)
	switch {
	case !numbered:
		return "", msg.Time.UnixMicro()
	case r.sharing == drivers.ByPartition:
		// The suffix tells a topic from an earlier one of the same name.
		return log + suffix, number | (marksInRecord - 1)
	}
	return log, number
}

type marks [marksInRecord / 8]byte

// set reports whether the bit was clear.
func (m *marks) set(bit int) bool {
	before := m[bit/8]
	m[bit/8] |= 0x80 >> (bit % 8)
	return m[bit/8] != before
}

// record is the marks of some of a call's messages.
type record struct {
	marks marks
	// messages are indexes in the call.
	messages []int
}

// group sorts messages into records by name. twice lists those whose id came before.
func (r *Records) group(all []*message.Decoded, messages []int) (byName map[string]*record, twice []int) {
	byKey, byName := map[recordKey]*record{}, map[string]*record{}
	for _, i := range messages {
		key, bit := r.locate(all[i].ID)
		into := byKey[key]
		if into == nil {
			into = new(record)
			byKey[key], byName[key.name()] = into, into
		}
		if into.messages = append(into.messages, i); !into.marks.set(bit) {
			twice = append(twice, i)
		}
	}
	return byName, twice
}

// lookup is what the records say of some messages.
type lookup struct {
	applied, twice []int
	// now is the time at the database.
	now time.Time
}

const findRecords = `
SELECT clock_timestamp(), array_agg(name), array_agg(marks::text)
FROM subfleet_applied WHERE subscriber = $1 AND name = ANY ($2::bytea[])`

func (r *Records) find(ctx context.Context, conn *pgx.Conn, all []*message.Decoded, messages []int) (found lookup, err error) {
	byName, twice := r.group(all, messages)
	var wanted, names [][]byte
	for name := range byName {
		wanted = append(wanted, []byte(name))
	}
	var stored []string
	query := func() error {
		return conn.QueryRow(ctx, findRecords, pgx.QueryExecModeExec, r.subscriber, wanted).Scan(&found.now, &names, &stored)
	}
	if err = query(); hasCode(err, undefinedTable) {
		if _, err = conn.PgConn().Exec(ctx, createRecords).ReadAll(); err == nil {
			err = query()
		}
	}
	if err != nil {
		return lookup{}, recordsFault(err)
	}
	for n, name := range names {
		for _, i := range byName[string(name)].messages {
			if _, bit := r.locate(all[i].ID); stored[n][bit] == '1' {
				found.applied = append(found.applied, i)
			}
		}
	}
	found.twice = twice
	return found, nil
}

// addRecords fails if a mark is set already, or if the call's time is up. Since
// it locks the records, only one of two owners can commit a message.
var addRecords = `
WITH added AS (
    INSERT INTO subfleet_applied AS stored
    SELECT $1::text, name, marks::bit(256), log, position, $2::int, clock_timestamp()
    FROM unnest($3::bytea[], $4::text[], $5::bytea[], $6::bigint[]) AS given (name, marks, log, position)
    ON CONFLICT (subscriber, name) DO UPDATE SET marks = stored.marks | excluded.marks, recorded_at = excluded.recorded_at
    WHERE stored.marks & excluded.marks = 0::bit(256)
    RETURNING 1
)
SELECT ` + Assertion("count(*) = cardinality($3::bytea[]) AND clock_timestamp() < $7::timestamptz", "a message was applied already, or is late") + ` FROM added`

func (r *Records) recording(conn *pgx.Conn, all []*message.Decoded, messages []int, deadline time.Time) (Statement, error) {
	byName, _ := r.group(all, messages)
	var names, logs [][]byte
	var bits []string
	var positions []int64
	// Locks that are taken in one order cannot deadlock.
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		record := byName[name]
		log, position := r.positionOf(&all[record.messages[0]].Message)
		names, bits = append(names, []byte(name)), append(bits, "x"+hex.EncodeToString(record.marks[:]))
		logs, positions = append(logs, []byte(log)), append(positions, position)
	}
	statement := Statement{SQL: addRecords, Formats: []int16{pgtype.BinaryFormatCode}, Message: NoMessage, Guard: true, Types: []uint32{
		pgtype.TextOID, pgtype.Int4OID, pgtype.ByteaArrayOID, pgtype.TextArrayOID, pgtype.ByteaArrayOID, pgtype.Int8ArrayOID, pgtype.TimestamptzOID,
	}}
	for i, value := range []any{r.subscriber, r.replica, names, bits, logs, positions, deadline} {
		param, err := conn.TypeMap().Encode(statement.Types[i], pgtype.BinaryFormatCode, value, []byte{})
		if err != nil {
			return Statement{}, fmt.Errorf("encoding the records of exactlyOnce: %w", err)
		}
		statement.Params = append(statement.Params, param)
	}
	return statement, nil
}

// Clear removes all the subscriber's records, so that every message takes effect again.
func (r *Records) Clear(ctx context.Context) error {
	_, err := r.pool.Exec(ctx, "DELETE FROM subfleet_applied WHERE subscriber = $1", pgx.QueryExecModeExec, r.subscriber)
	if err != nil && !hasCode(err, undefinedTable) {
		return fmt.Errorf("removing the records of exactlyOnce: %w", err)
	}
	return nil
}

const mayKeepRecords = `
SELECT CASE WHEN t IS NULL THEN coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
       ELSE (SELECT bool_and(has_table_privilege(t, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p) END
FROM to_regclass('subfleet_applied') t`

var errNoRightToRecords = &Obstacle{Cause: "missing right", Remedy: "exactlyOnce keeps its records in the table " + RecordsTable +
	"; grant the pool's role CREATE on its schema or, once the table exists, SELECT, INSERT, UPDATE and DELETE on it"}

func probeRecords(ctx context.Context, conn *pgx.Conn) error {
	var may bool
	if err := conn.QueryRow(ctx, mayKeepRecords, pgx.QueryExecModeExec).Scan(&may); err != nil || may {
		return err
	}
	return errNoRightToRecords
}

func recordsFault(err error) error {
	if hasCode(err, InsufficientPrivilege) {
		return errNoRightToRecords
	}
	return StatementFault(err)
}

func hasCode(err error, code string) bool {
	fault, fromServer := errors.AsType[*pgconn.PgError](err)
	return fromServer && fault.Code == code
}
