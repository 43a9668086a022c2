// Package try tests try and peek through the API, with a worker in this process.
package try

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/destinations"
	"subfleet/spec"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
	"subfleet/worker"
)

func TestMain(m *testing.M) { servers.Main(m) }

type scene struct {
	*apitest.Node
	t   testing.TB
	url string
	// warehouse is the worker's pool of that name.
	warehouse *postgrestest.Database
	// folder holds the worker's programs and secret files.
	folder string
	// limits are those of the workers that are added.
	limits worker.TryLimits
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return startScene(t, unhurried)
}

// unhurried keeps the speed of the machine from deciding what a try answers.
var unhurried = worker.TryLimits{Broker: time.Hour, Reading: time.Hour, Trying: time.Hour, Sending: time.Hour}

func startScene(t testing.TB, limits worker.TryLimits) *scene {
	s := &scene{t: t, limits: limits, url: servers.Database(t), folder: t.TempDir()}
	s.Node = apitest.StartOn(t, s.url)
	s.warehouse = postgrestest.Connect(t, s.url)
	s.write("token", "from-a-file")
	s.write("address", "http://127.0.0.1:1/hooks/from-a-file")
	s.write("signed-address", "http://127.0.0.1:1/in?token=from-a-file")
	s.write("record", "#!/bin/sh\nn=0\nwhile read -r line; do n=$((n+1)); echo \"$line\" >> lines; echo '{\"id\":'$n',\"outcome\":\"done\"}'; done\n")
	s.addWorker("one", nil, nil)
	return s
}

// addWorker starts one with those rules on destinations, and waits until it answers questions.
func (s *scene) addWorker(name string, allow, deny []string) {
	t := s.t
	rules, err := destinations.New(allow, deny)
	require.NoError(t, err)
	pool, err := db.Connect(t.Context(), s.url, worker.PoolSize)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	keys, err := spec.NewKeyring([]string{apitest.EncryptionKey})
	require.NoError(t, err)
	node := worker.New(worker.Options{
		Name: name, Keys: keys, Database: pool, MessageMemory: 64 << 20, HistoryRetention: time.Hour, TryLimits: s.limits,
		Dial: rules.Dial, AllowDestinations: allow, DenyDestinations: deny,
		ProgramsDir: s.folder, SecretsDir: s.folder, SQLPools: map[string]*pgxpool.Pool{"warehouse": s.warehouse.Pool},
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, node.Run(ctx)) })
	t.Cleanup(running.Wait)
	t.Cleanup(cancel)
	s.Await(`SELECT EXISTS (SELECT FROM worker_keys k JOIN workers w ON w.id = k.worker_id WHERE w.name = '` + name + `')`)
}

func (s *scene) write(name, content string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.folder, name), []byte(content), 0o700))
}

const route = "POST subscribers/try"

// request has a subscriber with that config, and the other members given.
func request(config, rest string) string {
	return `{"subscriber": {"id": "orders", "config": ` + config + `}, ` + rest + `}`
}

func (s *scene) try(config, rest string) wire.Trial {
	s.t.Helper()
	return apitest.Decode[wire.Trial](s.Do(route, request(config, rest)).Is(200))
}

// one tries one message.
func (s *scene) one(config, sample string) wire.TryResult {
	s.t.Helper()
	return s.try(config, `"messages": [`+sample+`]`).Results[0]
}

func (s *scene) send(config, sample string) wire.TryResult {
	s.t.Helper()
	return s.try(config, `"send": true, "messages": [`+sample+`]`).Results[0]
}

func toJSON(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func headersOf(call *wire.Call) map[string]string {
	byName := map[string]string{}
	for _, header := range call.Headers {
		byName[*header.Name] = *header.Value
	}
	return byName
}

func pathsOf(problems []wire.Problem) (paths []string) {
	for _, problem := range problems {
		paths = append(paths, problem.Path)
	}
	return paths
}
