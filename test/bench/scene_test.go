package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"subfleet/bus"
	"subfleet/db"
	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// scene is a fleet that has been in use, and the times of what is asked of it.
type scene struct {
	*rig
	size   int
	dir    string
	pool   *pgxpool.Pool
	stream *traffic.Stream
	// refusing makes the handler fail every call.
	refusing atomic.Bool
	// values fill in the {names} of a step.
	values map[string]string
	steps  []string
	took   map[string][]float64
	// routes holds every request made, as method and path.
	routes []string
}

// newScene has size subscribers, of which a hundredth run; ten times as many
// dead letters, audit rows and queued bus messages; and a tenth as many bus
// topics and clients.
func newScene(b *testing.B, size int) *scene {
	s := &scene{rig: newRig(b), size: size, dir: b.TempDir(), values: map[string]string{}, took: map[string][]float64{}}
	var err error
	s.pool, err = db.Connect(b.Context(), s.postgres.URL, 2)
	require.NoError(b, err)
	b.Cleanup(s.pool.Close)
	s.stream = traffic.NewStream(b, "jetstream", servers.NewNATS(b))
	shared := s.stream.Config(serve(b, func() int {
		if s.refusing.Load() {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}), object{"retry": object{"onExhausted": "block"}})
	s.values["config"] = asJSON(b, shared)
	shared["id"] = "shared"
	s.values["shared"] = asJSON(b, shared)

	var file strings.Builder
	fmt.Fprintf(&file, "configurations: [%s]\nsubscribers:\n", s.values["shared"])
	for i := range size {
		fmt.Fprintf(&file, "  - {id: s%d, startOnCreation: %t, config: {$ref: [/configurations/shared]}}\n", i, i%100 == 0)
	}
	file.WriteString("bus:\n  topics:\n")
	for i := range size / 10 {
		fmt.Fprintf(&file, "    - {id: t%d}\n", i)
	}
	file.WriteString("  clients:\n")
	for i := range size / 10 {
		fmt.Fprintf(&file, "    - {id: c%d, rights: {subscribe: [t%[1]d], publish: [t%[1]d]}, subscriptions: [{topic: t%[1]d, maxMessages: 2000000}]}\n", i)
	}
	s.values["file"] = file.String()
	s.write("fleet.yaml", file.String())
	s.route("POST import", "{file}", "creating all")
	s.AwaitPhase("s0", "running")

	s.postgres.Execute(b, fmt.Sprintf(`
		INSERT INTO dead_letters (subscriber_id, message_id, topic, key, body, headers, content_type, cause, detail, attempts)
		SELECT 's0', n::text::bytea, 'orders', (n %% 1000)::text::bytea, format('{"key":%%s,"text":"%%s"}', n %% 1000, repeat(md5(n::text), 31))::bytea,
			'{}', '', 'cause ' || n %% 100, 'refused', 1
		FROM generate_series(1, %d) n;
		INSERT INTO audit_log (actor, action, object) SELECT 'actor-' || n %% 20, 'update', 'subscribers/s' || n %% %d FROM generate_series(1, %[1]d) n`,
		10*size, size))
	s.fillQueue("t0", 10*size)
	// Autovacuum does this within a minute.
	s.postgres.Execute(b, "VACUUM ANALYZE")
	s.postgres.Execute(b, "CHECKPOINT")
	return s
}

func (s *scene) fillQueue(topic string, messages int) {
	publisher := bus.NewPublisher(s.pool)
	ctx, stop := context.WithCancel(s.b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { publisher.Run(ctx) })
	batch := slices.Repeat([]bus.Publication{{Trusted: true, Message: bus.Message{Topic: topic, Body: make([]byte, 256)}}}, 1000)
	for range messages / len(batch) {
		require.NoError(s.b, publisher.Publish(ctx, batch...)[len(batch)-1].Err)
	}
}

func (s *scene) number(query string, args ...any) (n int) {
	require.NoError(s.b, s.pool.QueryRow(s.b.Context(), query, args...).Scan(&n))
	return n
}

func (s *scene) write(name, content string) {
	require.NoError(s.b, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func asJSON(b *testing.B, value object) string {
	text, err := json.Marshal(value)
	require.NoError(b, err)
	return string(text)
}

func (s *scene) fill(text string) string {
	for name, value := range s.values {
		text = strings.ReplaceAll(text, "{"+name+"}", value)
	}
	return text
}

func (s *scene) time(step string, do func()) {
	began := time.Now()
	do()
	if s.took[step] == nil {
		s.steps = append(s.steps, step)
	}
	s.took[step] = append(s.took[step], time.Since(began).Seconds()*1000)
}

// route times a request that must succeed. It takes a body, and then a remark for the table.
func (s *scene) route(route string, more ...string) (answer []byte) {
	more = append(more, "", "")
	request, body := s.fill(route), s.fill(more[0])
	s.routes = append(s.routes, request)
	s.time(strings.TrimSpace("`"+route+"` "+more[1]), func() { answer = s.Do(request, body) })
	return answer
}

// command times a run of the binary that must succeed.
func (s *scene) command(line string) (output []byte) {
	command := exec.Command(fleet.Binary(s.b), strings.Fields(s.fill(line))...)
	var notes bytes.Buffer
	command.Dir, command.Env, command.Stderr = s.dir, []string{"SUBFLEET_SERVER=" + s.URL}, &notes
	var err error
	s.time("`subfleet "+line+"`", func() { output, err = command.Output() })
	require.NoError(s.b, err, "subfleet %s: %s", line, &notes)
	return output
}

// remember takes a value from the id of an object, or of a list's first one.
func (s *scene) remember(name string, answer []byte) {
	var found []struct{ ID json.RawMessage }
	if !bytes.HasPrefix(answer, []byte("[")) {
		answer = slices.Concat([]byte("["), answer, []byte("]"))
	}
	require.NoError(s.b, json.Unmarshal(answer, &found))
	s.values[name] = strings.Trim(string(found[0].ID), `"`)
}
