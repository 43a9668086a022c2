// Package e2e uses the built binary as a user would, on real servers.
package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

func TestMain(m *testing.M) { servers.Main(m) }

type object = fleet.Object

// scene is a database, an API node and workers, for one test.
type scene struct {
	fleet.Client
	t        *testing.T
	database string
	api      *fleet.API
	workers  []*fleet.Worker
}

func newScene(t *testing.T, workers int, workerFlags ...string) *scene {
	t.Parallel()
	s := &scene{t: t, database: servers.Database(t)}
	s.api = fleet.StartAPI(t, s.database)
	s.Client = s.api.Client
	for range workers {
		s.addWorker(workerFlags...)
	}
	return s
}

func (s *scene) addWorker(flags ...string) *fleet.Worker {
	w := fleet.StartWorker(s.t, s.database, fmt.Sprint("worker-", len(s.workers)), flags...)
	s.workers = append(s.workers, w)
	return w
}

// owner returns the worker that runs a subscriber.
func (s *scene) owner(id string) *fleet.Worker {
	name := s.Await(id, "an owner", func(state fleet.State) bool { return len(state.Workers) > 0 }).Workers[0]
	return s.workers[slices.IndexFunc(s.workers, func(w *fleet.Worker) bool { return w.Name == name })]
}

// query runs SQL on subfleet's database, and scans the first row if asked to.
func (s *scene) query(sql string, into ...any) {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.database)
	require.NoError(s.t, err)
	defer conn.Close(context.Background())
	if len(into) == 0 {
		_, err = conn.Exec(s.t.Context(), sql)
	} else {
		err = conn.QueryRow(s.t.Context(), sql).Scan(into...)
	}
	require.NoError(s.t, err)
}

func (s *scene) count(sql string) (n int) {
	s.t.Helper()
	s.query(sql, &n)
	return n
}

// lane is a stream, its ledger, and the subscriber between them, whose id is
// the stream's name.
type lane struct {
	*traffic.Stream
	*traffic.Ledger
	scene *scene
}

// plan makes a lane whose subscriber is not created yet.
func (s *scene) plan(factory string, keys int) *lane {
	return &lane{traffic.NewStream(s.t, factory, traffic.Broker(s.t, factory, false)), traffic.NewLedger(s.t, keys), s}
}

func (l *lane) config(delivery object) object { return l.Config(l.Ledger.URL, delivery) }

func (l *lane) subscribe(delivery object) *lane {
	l.scene.Create(l.Name, l.config(delivery))
	l.scene.AwaitPhase(l.Name, "running")
	return l
}

// edit replaces the subscriber, and restarts it if it is started.
func (l *lane) edit(replicas int, config object) {
	l.scene.Do("PUT subscribers/"+l.Name+"?restart=true", object{"id": l.Name, "replicas": replicas, "config": config})
}

func (l *lane) send(n int) { l.MustSend(l.Stream, n) }

func (l *lane) await(what string, wanted func(fleet.State) bool) fleet.State {
	l.scene.t.Helper()
	return l.scene.Await(l.Name, what+" on "+l.Factory.ID, wanted)
}

func (l *lane) awaitNoLag() {
	l.scene.t.Helper()
	if l.Factory.Capabilities.Lag {
		l.await("no lag", func(state fleet.State) bool { return state.Lag != nil && *state.Lag == 0 })
	}
}

// lanes makes a running subscriber on each broker.
func (s *scene) lanes(factories []string, keys int, delivery object) []*lane {
	var lanes []*lane
	for _, factory := range factories {
		lanes = append(lanes, s.plan(factory, keys).subscribe(delivery))
	}
	return lanes
}

// onEach runs a test on each broker at once, on the scene's fleet.
func (s *scene) onEach(factories []string, test func(t *testing.T, s *scene, factory string)) {
	var tests sync.WaitGroup
	for _, factory := range factories {
		tests.Go(func() {
			s.t.Run(factory, func(t *testing.T) {
				own := *s
				own.t, own.Client = t, s.For(t)
				test(t, &own, factory)
			})
		})
	}
	tests.Wait()
}

func always(status int) func(traffic.Note) int { return func(traffic.Note) int { return status } }

func onlyFor(culprit traffic.Note, status int) func(traffic.Note) int {
	return func(note traffic.Note) int {
		if note == culprit {
			return status
		}
		return http.StatusOK
	}
}

// recorder is an HTTP handler that keeps the requests that it accepts.
type recorder struct {
	url    string
	status atomic.Int32

	mu       sync.Mutex
	accepted []request
}

type request struct {
	header http.Header
	body   []byte
}

func newRecorder(t *testing.T, status int32) *recorder {
	r := &recorder{}
	r.status.Store(status)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, incoming *http.Request) {
		body, err := io.ReadAll(incoming.Body)
		status := int(r.status.Load())
		if err == nil && status == http.StatusOK {
			r.mu.Lock()
			r.accepted = append(r.accepted, request{incoming.Header, body})
			r.mu.Unlock()
		}
		response.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *recorder) await(t *testing.T, n int) (requests []request) {
	t.Helper()
	fleet.Eventually(t, fmt.Sprint(n, " requests"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		requests = slices.Clone(r.accepted)
		return len(requests) >= n
	})
	return requests
}
