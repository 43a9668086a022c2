// Package upgrade opens what the previous release stored. That release's binary
// wrote the dump, the export and the answers in testdata; see BenchmarkFill.
//
// A migration that changes stored rows adds a test here, which begins with
// migratedDatabase.
package upgrade

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/db"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

func read(t testing.TB, name string) string {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(content)
}

// migratedDatabase returns the URL of a copy of the release's database, brought up to date.
func migratedDatabase(t testing.TB) string {
	url := servers.EmptyDatabase(t)
	// The dump changes its session's settings, so it gets a connection of its own.
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(t.Context(), read(t, "dump.sql"))
	require.NoError(t, err)

	pool, err := db.Connect(t.Context(), url, 2)
	require.NoError(t, err)
	defer pool.Close()
	require.NoError(t, db.Migrate(t.Context(), pool))
	return url
}

// startNode runs an API node that has the key with which the release sealed.
func startNode(t testing.TB, database string) *apitest.Node {
	keys, err := spec.NewKeyring([]string{fleet.EncryptionKey})
	require.NoError(t, err)
	return apitest.StartOn(t, database, func(options *api.Options) { options.Keys = keys })
}

// hook is the subscribers' handler. It wants the token that the release sealed,
// and rejects the bodies that begin with "bad", except the one that is redriven.
type hook struct {
	// secretsDir holds its URL, as the secret "hook".
	secretsDir string
	// failing makes it fail the messages that the release left waiting.
	failing atomic.Bool

	t        testing.TB
	mu       sync.Mutex
	accepted []string
}

const redrivenBody = "bad 1"

// newHook rejects redrivenBody too, unless the handler is mended.
func newHook(t testing.TB, mended bool) *hook {
	h := &hook{t: t, secretsDir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, err := io.ReadAll(r.Body)
		switch body := string(content); {
		case err != nil || r.Header.Get("Authorization") != "Bearer sealed-token":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(body, "bad") && (body != redrivenBody || !mended):
			http.Error(w, "not an order", http.StatusUnprocessableEntity)
		case h.failing.Load() && strings.HasPrefix(body, "waiting"):
			w.WriteHeader(http.StatusInternalServerError)
		default:
			h.mu.Lock()
			defer h.mu.Unlock()
			h.accepted = append(h.accepted, body)
		}
	}))
	t.Cleanup(server.Close)
	require.NoError(t, os.WriteFile(filepath.Join(h.secretsDir, "hook"), []byte(server.URL), 0o600))
	return h
}

// await returns all that the hook has accepted, once that includes body.
func (h *hook) await(body string) (accepted []string) {
	fleet.Eventually(h.t, "the message "+body, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		accepted = slices.Clone(h.accepted)
		return slices.Contains(accepted, body)
	})
	return accepted
}
