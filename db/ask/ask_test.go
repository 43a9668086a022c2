package ask_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/db"
	"subfleet/db/ask"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

const patience = 30 * time.Second

var echo = ask.Kind[string, string]{Name: "echo", Most: 1}

type handler func(ctx context.Context, question string, send func(string) error) error

type scene struct {
	t     *testing.T
	url   string
	pool  *pgxpool.Pool
	asker *ask.Asker
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{t: t, url: servers.Database(t)}
	s.pool = s.connect()
	s.asker = ask.NewAsker(db.New(s.pool))
	return s
}

func (s *scene) connect() *pgxpool.Pool {
	pool, err := db.Connect(s.t.Context(), s.url, 4)
	require.NoError(s.t, err)
	s.t.Cleanup(pool.Close)
	return pool
}

// addWorker starts a worker whose one ability is its name.
func (s *scene) addWorker(name string, answer handler) (worker ask.Worker) {
	pool := s.connect()
	registration := db.Registration{Name: name, Abilities: []string{name}}
	lease, err := db.AcquireLease(s.t.Context(), pool, &registration)
	require.NoError(s.t, err)
	server := ask.NewServer(db.New(pool), slog.New(slog.DiscardHandler))
	echo.Handle(server, answer)
	var running sync.WaitGroup
	running.Go(func() {
		defer lease.Close()
		_ = lease.Hold(s.t.Context(), func() {}, func([]db.ListLostWorkersRow) {})
	})
	running.Go(func() { server.Serve(s.t.Context(), registration.ID, lease.Asked) })
	s.t.Cleanup(running.Wait)
	require.Eventually(s.t, func() bool {
		worker, err = s.asker.Able(s.t.Context(), []string{name})
		return err == nil
	}, patience, 5*time.Millisecond)
	return worker
}

func (s *scene) count(from string, args ...any) (n int) {
	assert.NoError(s.t, s.pool.QueryRow(s.t.Context(), "SELECT count(*) FROM "+from, args...).Scan(&n))
	return n
}

func TestEachWorkerAnswersInOrderAndFailsAlone(t *testing.T) {
	s := newScene(t)
	letters := s.addWorker("letters", func(_ context.Context, question string, send func(string) error) (err error) {
		for _, letter := range question {
			err = errors.Join(err, send(string(letter)))
		}
		return err
	})
	fails := s.addWorker("fails", func(context.Context, string, func(string) error) error { return errors.New("no") })
	panics := s.addWorker("panics", func(context.Context, string, func(string) error) error { panic("a payload") })
	heard := map[string]string{}
	for answer, err := range echo.Ask(t.Context(), s.asker, []ask.Worker{letters, fails, panics}, "abcdefgh") {
		if heard[answer.Worker.Name] += answer.Value; err != nil {
			heard[answer.Worker.Name] += err.Error()
		}
	}
	assert.Equal(t, map[string]string{"letters": "abcdefgh", "fails": "no", "panics": "a bug in subfleet; the worker's log has the details"}, heard)
	assert.Zero(t, s.count("questions")+s.count("answers"))

	_, err := s.asker.Able(t.Context(), []string{"letters", "fails"})
	assert.ErrorIs(t, err, ask.ErrNoWorker)
	_, err = echo.AskOne(t.Context(), s.asker, letters, strings.Repeat("x", ask.MaxBytes))
	assert.ErrorIs(t, err, ask.ErrTooLarge)
}

func TestAnAskerThatFreezesLeavesNothingAndNothingWasEverReadable(t *testing.T) {
	s := newScene(t)
	const payload = "card 4111 1111 1111 1111"
	ended := make(chan struct{})
	worker := s.addWorker("endless", func(_ context.Context, question string, send func(string) error) error {
		defer close(ended)
		for send(question) == nil {
		}
		return nil
	})
	for answer, err := range echo.Ask(t.Context(), s.asker, []ask.Worker{worker}, payload) {
		require.NoError(t, err)
		require.Equal(t, payload, answer.Value)
		// While this body runs, the asker neither renews nor withdraws, like one that was killed.
		postponeExpiry := func(by time.Duration) {
			_, err := s.pool.Exec(t.Context(), "UPDATE questions SET expires_at = expires_at + $1", by)
			require.NoError(t, err)
		}
		postponeExpiry(time.Hour)
		require.Eventually(t, func() bool { return s.count("answers") > 0 }, patience, time.Millisecond)
		assert.Zero(t, s.count("(SELECT ciphertext FROM questions UNION ALL SELECT ciphertext FROM answers) c WHERE position($1 IN ciphertext) > 0", []byte("4111")))
		assert.Equal(t, 2, s.count("pg_class WHERE relname IN ('questions', 'answers') AND relpersistence = 'u'"))
		_, err = echo.AskOne(t.Context(), s.asker, worker, "one too many")
		assert.ErrorIs(t, err, ask.ErrBusy)
		postponeExpiry(-time.Hour)

		require.Eventually(t, func() bool {
			assert.LessOrEqual(t, s.count("answers"), 256)
			return s.count("questions")+s.count("answers") == 0
		}, patience, 50*time.Millisecond)
		<-ended
		break
	}
}

func TestAQuestionThatWasTakenAndLostEnds(t *testing.T) {
	s := newScene(t)
	worker := s.addWorker("one", func(_ context.Context, question string, send func(string) error) error { return send(question) })
	_, err := s.pool.Exec(t.Context(), "ALTER TABLE questions ALTER taken SET DEFAULT true")
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err = echo.AskOne(ctx, s.asker, worker, "hello")
	assert.ErrorIs(t, err, ask.ErrGone)
}

func TestAWorkerStopsWhenItsAskerLeavesAndAnAskerWhenItsWorkerDies(t *testing.T) {
	s := newScene(t)
	ended := make(chan struct{}, 2)
	answer := func(ctx context.Context, question string, send func(string) error) error {
		err := send(question)
		<-ctx.Done()
		ended <- struct{}{}
		return err
	}
	worker := s.addWorker("stays", answer)
	first, err := echo.AskOne(t.Context(), s.asker, worker, "hello")
	require.NoError(t, err)
	assert.Equal(t, "hello", first)
	<-ended

	worker = s.addWorker("dies", answer)
	var last error
	for _, last = range echo.Ask(t.Context(), s.asker, []ask.Worker{worker}, "hello") {
		_, err := s.pool.Exec(t.Context(), "DELETE FROM workers WHERE id = $1", worker.ID)
		require.NoError(t, err)
	}
	assert.ErrorIs(t, last, ask.ErrGone)
}
