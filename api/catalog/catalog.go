// Package catalog makes every write that a user asks for, each in one transaction
// with its audit rows, and reads the stored documents. It knows nothing of HTTP.
//
// It works in the namespace of its context, auth.NamespaceOf. The id that a method
// takes or returns for a subscriber or configuration is its spec.FullID.
package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"subfleet/db"
	"subfleet/spec"
)

// Catalog is safe for concurrent use, also by several nodes. A request at fault
// gets an *Error; any other error comes from the database.
type Catalog struct {
	pool *pgxpool.Pool
	keys *spec.Keyring
}

// New returns a catalog that seals secrets with keys, which may be nil.
func New(pool *pgxpool.Pool, keys *spec.Keyring) *Catalog {
	return &Catalog{pool: pool, keys: keys}
}

// Precondition is the revisions of which a write expects one, as If-Match does.
// Nil accepts any.
type Precondition []int64

func (p Precondition) check(kind, id string, revision int64) error {
	if p != nil && !slices.Contains(p, revision) {
		return refuse(Stale, "%s %q has changed since it was read; read it again", kind, id)
	}
	return nil
}

// UpdateOptions qualify an edit.
type UpdateOptions struct {
	IfMatch Precondition
	// Restart allows the edit to reach started subscribers.
	Restart bool
}

// The two kinds of object.
const (
	KindConfiguration = "configuration"
	KindSubscriber    = "subscriber"
)

// lock is how a write keeps others off the configurations.
type lock int

const (
	unlocked lock = iota
	// reading relies on them, and writes nothing.
	reading
	// shared relies on them.
	shared
	// alone may change them.
	alone
)

// lock takes the catalog's lock. Any other namespace than the default one only
// shares that, and locks its own row, so that one team's import holds up no other.
func (e *edit) lock(ctx context.Context, take lock) error {
	switch {
	case take == unlocked:
		return nil
	case e.namespace == spec.DefaultNamespace && take == alone:
		return e.q.LockCatalog(ctx)
	}
	if err := e.q.ShareCatalog(ctx); err != nil || e.namespace == spec.DefaultNamespace {
		return err
	}
	read := e.q.LockNamespace
	if take == reading {
		read = e.q.ShareNamespace
	}
	_, namespace, err := readNamespace(ctx, read, e.namespace)
	if err == nil {
		e.confinement, err = namespace.Confinement()
	}
	return err
}

const (
	deadlockDetected = "40P01"
	// The catalog and the workers lock rows in one order, but workers of an older
	// release do not.
	maxTries = 5
)

// write commits what plan asks for, with its audit rows. plan may run again.
func (c *Catalog) write(ctx context.Context, actor string, take lock, plan func(*edit) error) (err error) {
	for range maxTries {
		err = db.InTransaction(ctx, c.pool, func(q *db.Queries) error {
			e := newEdit(ctx, q, c.keys, actor)
			e.preview = take == reading
			if err := e.lock(ctx, take); err != nil {
				return err
			}
			if err := plan(e); err != nil {
				return err
			}
			if err := e.checkLimits(ctx); err != nil || e.preview {
				return err
			}
			rest, err := e.takeWrites(ctx)
			if err != nil {
				return err
			}
			return rest.flush(ctx, q)
		})
		if failure, fromServer := errors.AsType[*pgconn.PgError](err); !fromServer || failure.Code != deadlockDetected {
			break
		}
	}
	return err
}

// toJSON is for our own plain values, which always marshal.
func toJSON(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// validIDs leaves out what can name nothing, and that PostgreSQL might refuse.
func validIDs(ids ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(fullID string) bool {
		_, id := spec.SplitFullID(fullID)
		return !spec.ValidID(id)
	})
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
