package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/db"
	"subfleet/message"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
	"subfleet/worker"
)

// hostile would run, or load something, if it were taken for markup.
const hostile = `<img src=x onerror="console.error('ran')"><script>console.error('ran')</script>`

// scene is a real API node, and a handler that fails a body with "poison" in it
// and rejects one with "invalid", until it is mended.
type scene struct {
	*apitest.Node
	t          *testing.T
	database   string
	handlerURL string
	mended     atomic.Bool
}

func newScene(t *testing.T, adjust ...func(*api.Options)) *scene {
	t.Helper()
	s := &scene{t: t, database: servers.Database(t)}
	s.Node = apitest.StartOn(t, s.database, adjust...)
	handler := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case s.mended.Load():
		case strings.Contains(string(body), "poison"):
			http.Error(w, "cannot take "+string(body), http.StatusInternalServerError)
		case strings.Contains(string(body), "invalid"):
			http.Error(w, "the total is invalid", http.StatusUnprocessableEntity)
		}
	}))
	t.Cleanup(handler.Close)
	s.handlerURL = handler.URL
	return s
}

// Await has the browser's patience, since it waits for the same workers on the same busy machine.
func (s *scene) Await(query string, args ...any) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !apitest.Value[bool](s.Node, query, args...); time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain for %s", query)
	}
}

func (s *scene) startWorker(name string, adjust ...func(*worker.Options)) {
	s.t.Helper()
	pool, err := db.Connect(s.t.Context(), s.database, worker.PoolSize)
	require.NoError(s.t, err)
	keys, err := spec.NewKeyring([]string{apitest.EncryptionKey})
	require.NoError(s.t, err)
	options := worker.Options{
		Name: name, Version: "dev", Database: pool, Keys: keys, Dial: new(net.Dialer).DialContext,
		MessageMemory: 16 << 20, HistoryRetention: time.Hour, Log: slog.New(slog.DiscardHandler),
		// The speed of the machine must not decide what a try answers.
		TryLimits: worker.TryLimits{Broker: patience, Reading: patience, Trying: patience, Sending: patience},
	}
	for _, change := range adjust {
		change(&options)
	}
	node := worker.New(options)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, node.Run(ctx)) })
	s.t.Cleanup(func() {
		cancel()
		running.Wait()
		pool.Close()
	})
}

func (s *scene) newStream() *traffic.Stream {
	return traffic.NewStream(s.t, "redis-streams", servers.Redis(s.t))
}

// subscribe creates a started subscriber of a new stream that holds the bodies,
// each of which is its own key.
func (s *scene) subscribe(id string, bodies ...string) *traffic.Stream {
	s.t.Helper()
	stream := s.newStream()
	s.publish(stream, bodies...)
	s.create("subscribers", fleet.Object{"id": id, "config": stream.Config(s.handlerURL, fleet.Object{
		"key": "body", "retry": fleet.Object{"maxAttempts": 2, "onExhausted": "block"},
	})})
	return stream
}

func (s *scene) publish(stream *traffic.Stream, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		require.NoError(s.t, stream.Publish(s.t.Context(), message.Message{Body: []byte(body)}))
	}
}

func (s *scene) create(collection string, document fleet.Object) {
	s.t.Helper()
	text, err := json.Marshal(document)
	require.NoError(s.t, err)
	s.Do("POST "+collection, string(text)).Is(201)
}

// addUnrunnable creates a subscriber whose program no worker has.
func (s *scene) addUnrunnable(id string, started bool) {
	s.t.Helper()
	s.Do("POST subscribers", fmt.Sprintf(`{"id": %q, "startOnCreation": %t, "config": {"factory": {"id": "nats"},
		"brokerConfig": {"subscribeTopic": {"subjects": ["s"]}}, "handler": {"program": {"name": "missing.py"}}}}`, id, started)).Is(201)
}

func (s *scene) storedLetters() int {
	return apitest.Value[int](s.Node, `SELECT count(*) FROM dead_letters`)
}
