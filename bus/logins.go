package bus

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/crypto/bcrypt"

	"subfleet/db"
)

const (
	// MaxPasswordBytes is bcrypt's limit.
	MaxPasswordBytes = 72
	// recentLogin is how long Recall goes without reading the client.
	recentLogin = time.Second
)

// HashPassword returns what is stored for a password. If former is a hash of it
// already, that is the result, so that setting it again changes nothing.
func HashPassword(password, former string) (string, error) {
	if bcrypt.CompareHashAndPassword([]byte(former), []byte(password)) == nil {
		return former, nil
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	if err != nil {
		return "", fmt.Errorf("hashing a password: %w", err)
	}
	return string(hash), nil
}

// Login is what is stored of a client's credentials.
type Login struct {
	Admin, HasPassword bool
}

// Logins checks passwords. It pays for the slow hash once for each client, and
// then knows the password by a fast digest, under a key that is never stored.
type Logins struct {
	queries *db.Queries
	key     string
	// hashing lets wrong passwords take one processor at most.
	hashing chan struct{}

	mu     sync.RWMutex
	proven map[string]checkedPassword
}

type checkedPassword struct {
	db.GetBusLoginRow
	digest []byte
	readAt time.Time
}

// NewLogins works on subfleet's database.
func NewLogins(pool *pgxpool.Pool) *Logins {
	return &Logins{queries: db.New(pool), key: rand.Text(), hashing: make(chan struct{}, 1), proven: map[string]checkedPassword{}}
}

// Find checks no password.
func (l *Logins) Find(ctx context.Context, client string) (Login, error) {
	row, err := l.read(ctx, client)
	return Login{Admin: row.Admin, HasPassword: row.PasswordHash != ""}, err
}

func (l *Logins) read(ctx context.Context, client string) (db.GetBusLoginRow, error) {
	if CheckClientID(client) == nil {
		if rows, err := l.queries.GetBusLogin(ctx, client); err != nil {
			return db.GetBusLoginRow{}, err
		} else if len(rows) > 0 {
			return rows[0], nil
		}
	}
	return db.GetBusLoginRow{}, unknownClient(client)
}

// Recall is Check for publishing: it accepts a password that was right a second ago.
func (l *Logins) Recall(ctx context.Context, client, password string) (Login, error) {
	if known, matches := l.recall(client, password); matches && time.Since(known.readAt) < recentLogin {
		return Login{Admin: known.Admin, HasPassword: true}, nil
	}
	return l.Check(ctx, client, password)
}

// Check refuses a client that has no password.
func (l *Logins) Check(ctx context.Context, client, password string) (Login, error) {
	wrong := Refuse(BadCredentials, "the client's id or password is wrong")
	readAt := time.Now()
	row, err := l.read(ctx, client)
	if err != nil && ReasonOf(err) != Unknown {
		return Login{}, err
	}
	if row.PasswordHash == "" || len(password) > MaxPasswordBytes {
		return Login{}, wrong
	}
	proven := func() bool {
		known, matches := l.recall(client, password)
		return matches && known.PasswordHash == row.PasswordHash
	}
	if !proven() {
		select {
		case l.hashing <- struct{}{}:
			defer func() { <-l.hashing }()
		case <-ctx.Done():
			return Login{}, fmt.Errorf("waiting to check a password: %w", ctx.Err())
		}
		if !proven() && bcrypt.CompareHashAndPassword([]byte(row.PasswordHash), []byte(password)) != nil {
			return Login{}, wrong
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.proven[client] = checkedPassword{GetBusLoginRow: row, digest: l.digest(password), readAt: readAt}
	return Login{Admin: row.Admin, HasPassword: true}, nil
}

func (l *Logins) recall(client, password string) (known checkedPassword, matches bool) {
	l.mu.RLock()
	known = l.proven[client]
	l.mu.RUnlock()
	return known, hmac.Equal(known.digest, l.digest(password))
}

func (l *Logins) digest(password string) []byte {
	mac := hmac.New(sha256.New, []byte(l.key))
	mac.Write([]byte(password))
	return mac.Sum(nil)
}
