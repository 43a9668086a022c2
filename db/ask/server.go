package ask

import (
	"context"
	"crypto/hpke"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"subfleet/db"
	"subfleet/internal/wait"
)

const (
	// sweepInterval is how soon a worker sees that a question was withdrawn. A worker
	// with no questions only clears up after others that died, and so looks seldom.
	sweepInterval, idleSweepInterval = 500 * time.Millisecond, time.Minute
	// A worker waits while this much of its answer is unread.
	mostUnread, mostUnreadBytes = 256, 4 << 20
)

// Server is a worker's side.
type Server struct {
	queries *db.Queries
	log     *slog.Logger
	kinds   map[string]func(context.Context, *reply, []byte) error
	// writes leaves the worker's other connections to its subscribers.
	writes *semaphore.Weighted
}

// NewServer returns a server that knows no kind of question yet.
func NewServer(queries *db.Queries, log *slog.Logger) *Server {
	return &Server{
		queries: queries, log: log, writes: semaphore.NewWeighted(2),
		kinds: map[string]func(context.Context, *reply, []byte) error{},
	}
}

// Handle has a server answer this kind of question. Call it before Serve.
//
// The context of answer ends when the asker has gone. Any goroutine may call send
// until answer returns; it waits while the asker is behind. The asker gets the text
// of answer's error, which must therefore hold no secret.
func (k Kind[Q, A]) Handle(s *Server, answer func(ctx context.Context, question Q, send func(A) error) error) {
	places := semaphore.NewWeighted(int64(k.Most))
	s.kinds[k.Name] = func(ctx context.Context, r *reply, ciphertext []byte) error {
		if !places.TryAcquire(1) {
			return ErrBusy
		}
		defer places.Release(1)
		var question Q
		if err := r.secret.decrypt(ciphertext, &question); err != nil {
			return fmt.Errorf("reading the question: %w", err)
		}
		return answer(ctx, question, func(value A) error { return r.send(ctx, envelope[A]{Value: &value}) })
	}
}

// Serve answers the questions for a worker until ctx ends, and waits for their
// handlers. Each call has a key pair of its own. asked tells of a new question.
func (s *Server) Serve(ctx context.Context, worker int32, asked wait.Signal) {
	key, err := keyExchange().GenerateKey()
	if err != nil {
		s.log.Error("this worker cannot answer questions", "error", err)
		return
	}
	run := &serving{Server: s, worker: worker, key: key, open: map[int64]context.CancelFunc{}}
	defer run.handlers.Wait()
	for {
		pause := idleSweepInterval
		if err := run.round(ctx); err != nil || len(run.open) > 0 {
			// The supervisor complains of a database that fails.
			pause = sweepInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-asked:
		case <-time.After(pause):
		}
	}
}

// serving is one call of Serve.
type serving struct {
	*Server
	worker    int32
	key       hpke.PrivateKey
	published bool
	// open holds the questions that were taken and are still asked, answered or not.
	open     map[int64]context.CancelFunc
	handlers sync.WaitGroup
}

func (s *serving) round(lasting context.Context) error {
	ctx, cancel := context.WithTimeout(lasting, queryTimeout)
	defer cancel()
	if !s.published {
		if err := s.queries.PublishWorkerKey(ctx, db.PublishWorkerKeyParams{WorkerID: s.worker, PublicKey: s.key.PublicKey().Bytes()}); err != nil {
			return err
		}
		s.published = true
	}
	for {
		question, err := s.queries.TakeQuestion(ctx, s.worker)
		if errors.Is(err, pgx.ErrNoRows) {
			return s.sweep(ctx)
		} else if err != nil {
			return err
		}
		answering, cancel := context.WithCancel(lasting)
		s.open[question.ID] = cancel
		s.handlers.Go(func() { s.answer(answering, question) })
	}
}

func (s *serving) sweep(ctx context.Context) error {
	stillAsked, err := s.queries.SweepQuestions(ctx, s.worker)
	if err != nil {
		return err
	}
	for id, cancel := range s.open {
		if !slices.Contains(stillAsked, id) {
			cancel()
			delete(s.open, id)
		}
	}
	// One that was taken in a former term, or by a query whose reply was lost, must not be waited for.
	if lost := slices.DeleteFunc(stillAsked, func(id int64) bool { return s.open[id] != nil }); len(lost) > 0 {
		return s.queries.WithdrawQuestions(ctx, lost)
	}
	return nil
}

func (s *serving) answer(ctx context.Context, question db.TakeQuestionRow) {
	r := &reply{Server: s.Server, question: question.ID}
	var err error
	if r.secret, err = acceptSecret(s.key, question.Kind, question.Handshake); err == nil {
		err = r.run(ctx, question)
	}
	var last envelope[struct{}]
	if err != nil {
		last.Error, last.Busy = err.Error(), errors.Is(err, ErrBusy)
	}
	if r.secret.aead == nil || r.send(ctx, last) != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		// This tells an asker that still waits. If it fails, so do the asker's own queries.
		_ = s.queries.WithdrawQuestions(ctx, []int64{question.ID})
	}
}

// reply writes the answers to one question.
type reply struct {
	*Server
	question int64
	secret   secret
	// mu keeps the answers in the order of their numbers.
	mu   sync.Mutex
	sent int64
}

func (r *reply) run(ctx context.Context, question db.TakeQuestionRow) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("answering a question panicked", "kind", question.Kind, "panic", cause, "stack", string(debug.Stack()))
			err = errors.New("a bug in subfleet; the worker's log has the details")
		}
	}()
	handle, known := r.kinds[question.Kind]
	if !known {
		return fmt.Errorf("this worker's release does not know %s", question.Kind)
	}
	return handle(ctx, r, question.Ciphertext)
}

func (r *reply) send(ctx context.Context, envelope any) error {
	ciphertext, err := r.secret.encrypt(envelope)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent++
	for {
		if added, err := r.add(ctx, ciphertext); added || err != nil {
			return err
		}
		if !wait.Sleep(ctx, longestPause) {
			return ctx.Err()
		}
	}
}

func (r *reply) add(ctx context.Context, ciphertext []byte) (bool, error) {
	if err := r.writes.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer r.writes.Release(1)
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	added, err := r.queries.AddAnswer(ctx, db.AddAnswerParams{
		QuestionID: r.question, Number: r.sent, Ciphertext: ciphertext, MostUnread: mostUnread, MostUnreadBytes: mostUnreadBytes,
	})
	if errors.Is(err, pgx.ErrNoRows) {
		// The asker has gone, which the next sweep will also find.
		return false, context.Canceled
	}
	return added, err
}
