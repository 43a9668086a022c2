// Package apitest runs a real API node on a real database, for tests.
package apitest

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/auth"
	"subfleet/db"
	"subfleet/spec"
	"subfleet/test/servers"
)

// WaitLimit is how long a test waits for what should come at once.
const WaitLimit = 30 * time.Second

// EncryptionKey seals the secrets of every node, unless a test gives it other keys.
const EncryptionKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE="

// Node is a running API node. Its embedded Client is the administrator "admin-1".
type Node struct {
	Client
	*api.Node
	Pool *pgxpool.Pool
	// Stop shuts the node down and waits for it. The test's end does so too.
	Stop func()

	privateKey []byte
}

// Start runs a node that trusts a new key, on a new database.
func Start(t testing.TB, adjust ...func(*api.Options)) *Node {
	t.Helper()
	return StartOn(t, servers.Database(t), adjust...)
}

// StartOn is Start on the database at a URL.
func StartOn(t testing.TB, databaseURL string, adjust ...func(*api.Options)) *Node {
	t.Helper()
	pool, err := db.Connect(t.Context(), databaseURL, 4)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	private, public, err := auth.GenerateKeyPair()
	require.NoError(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	keys, err := spec.NewKeyring([]string{EncryptionKey})
	require.NoError(t, err)

	options := api.Options{
		Pool: pool, Keys: keys, Listener: listener, Auth: auth.Settings{PublicKeys: public}, RequestTimeout: 2 * WaitLimit,
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, change := range adjust {
		change(&options)
	}
	node := &Node{Pool: pool, privateKey: private}
	node.Node, err = api.New(options)
	require.NoError(t, err)
	node.Client = newClient(t, "http://"+listener.Addr().String())
	node.Client = node.As("admin-1", auth.Admin)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, node.Run(ctx)) })
	node.Stop = func() {
		node.HTTP.CloseIdleConnections()
		cancel()
		running.Wait()
	}
	t.Cleanup(node.Stop)
	return node
}

// NoAuth is an adjustment for Start.
func NoAuth(options *api.Options) { options.Auth = auth.Settings{Disabled: true} }

// Token returns a token that the node accepts.
func (n *Node) Token(name string, role auth.Role, groups ...string) string {
	return n.TokenFor(time.Hour, name, role, groups...)
}

// TokenFor returns a token that expires after its lifetime.
func (n *Node) TokenFor(lifetime time.Duration, name string, role auth.Role, groups ...string) string {
	token, err := auth.Sign(n.privateKey, auth.Grant{
		Caller: auth.Caller{Name: name, Role: role, Groups: groups}, Audience: auth.DefaultAudience, Lifetime: lifetime,
	})
	require.NoError(n.t, err)
	return token
}

// As returns a client that calls as someone else.
func (n *Node) As(name string, role auth.Role) Client {
	return n.With("Authorization", "Bearer "+n.Token(name, role))
}

// InGroups returns a client with no role in the whole fleet. A group may be a role such as payments:ADMIN.
func (n *Node) InGroups(name string, groups ...string) Client {
	return n.With("Authorization", "Bearer "+n.Token(name, "", groups...))
}

// Exec runs a statement on the node's database.
func (n *Node) Exec(statement string, args ...any) {
	n.t.Helper()
	_, err := n.Pool.Exec(n.t.Context(), statement, args...)
	require.NoError(n.t, err)
}

// Value returns the one value that a query selects.
func Value[T any](n *Node, query string, args ...any) (value T) {
	n.t.Helper()
	require.NoError(n.t, n.Pool.QueryRow(n.t.Context(), query, args...).Scan(&value))
	return value
}
