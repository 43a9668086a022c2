package ask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"subfleet/db"
	"subfleet/internal/wait"
)

// The pause between two looks for answers grows with the time since the last answer.
const shortestPause, longestPause = 2 * time.Millisecond, 100 * time.Millisecond

// Asker is an API node's side.
type Asker struct{ queries *db.Queries }

// NewAsker does no I/O.
func NewAsker(queries *db.Queries) *Asker { return &Asker{queries} }

// Worker is a live worker that answers questions.
type Worker struct {
	ID   int32
	Name string
	// HasRules means that it has rules on destinations. Running leaves it unset.
	HasRules bool

	publicKey []byte
}

// Running returns the workers that have a replica of a subscriber.
func (a *Asker) Running(ctx context.Context, subscriber string) ([]Worker, error) {
	rows, err := a.queries.ListWorkersRunning(ctx, subscriber)
	workers := make([]Worker, len(rows))
	for i, row := range rows {
		workers[i] = Worker{ID: row.ID, Name: row.Name, publicKey: row.PublicKey}
	}
	return workers, err
}

// Able returns the first of AllAble, or ErrNoWorker.
func (a *Asker) Able(ctx context.Context, needs []string) (Worker, error) {
	workers, err := a.AllAble(ctx, needs)
	if len(workers) == 0 {
		return Worker{}, cmp.Or(err, ErrNoWorker)
	}
	return workers[0], err
}

// AllAble returns the active workers that meet the needs, those with the fewest questions first.
func (a *Asker) AllAble(ctx context.Context, needs []string) ([]Worker, error) {
	rows, err := a.queries.ListWorkersToAsk(ctx, append([]string{}, needs...))
	workers := make([]Worker, len(rows))
	for i, row := range rows {
		workers[i] = Worker{ID: row.ID, Name: row.Name, HasRules: row.HasRules, publicKey: row.PublicKey}
	}
	return workers, err
}

// Answer is one thing that a worker sent.
type Answer[A any] struct {
	Worker Worker
	Value  A
}

// Ask puts a question to each worker, and yields their answers until all have
// finished. An error that comes with a Worker is that worker's last word, and the
// others go on. Any other error, such as that of ctx, is the end.
//
// A worker works on a question at most once. The question expires if the loop's
// body takes several seconds.
func (k Kind[Q, A]) Ask(ctx context.Context, asker *Asker, workers []Worker, question Q) iter.Seq2[Answer[A], error] {
	return func(yield func(Answer[A], error) bool) {
		in := inquiry[A]{queries: asker.queries, open: map[int64]asked{}, yield: yield}
		defer in.withdraw(ctx)
		for _, worker := range workers {
			if err := in.put(ctx, k.Name, worker, question); err != nil {
				yield(Answer[A]{}, err)
				return
			}
		}
		if err := in.await(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(Answer[A]{}, err)
		}
	}
}

// AskOne returns one worker's first answer.
func (k Kind[Q, A]) AskOne(ctx context.Context, asker *Asker, worker Worker, question Q) (first A, err error) {
	for answer, err := range k.Ask(ctx, asker, []Worker{worker}, question) {
		return answer.Value, err
	}
	return first, ErrGone
}

// errEnough means that the caller has left its loop.
var errEnough = errors.New("no more answers are wanted")

// inquiry is one call of Ask.
type inquiry[A any] struct {
	queries *db.Queries
	// all has the id of every question that was put, and open those that are not finished.
	all   []int64
	open  map[int64]asked
	yield func(Answer[A], error) bool

	renewed time.Time
	// gone has the questions that a renewal did not find.
	gone []int64
}

type asked struct {
	worker Worker
	secret secret
}

func (in *inquiry[A]) put(ctx context.Context, kind string, worker Worker, question any) error {
	secret, handshake, err := offerSecret(worker.publicKey, kind)
	if err != nil {
		return err
	}
	ciphertext, err := secret.encrypt(question)
	if err != nil {
		return err
	}
	id := rand.Int64()
	in.all, in.open[id] = append(in.all, id), asked{worker, secret}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return in.queries.AddQuestion(ctx, db.AddQuestionParams{
		ID: id, WorkerID: worker.ID, Kind: kind, Handshake: handshake, Ciphertext: ciphertext, Seconds: lifetime.Seconds(),
	})
}

func (in *inquiry[A]) await(ctx context.Context) error {
	in.renewed = time.Now()
	for answered := time.Now(); len(in.open) > 0; {
		if !wait.Sleep(ctx, min(max(time.Since(answered)/8, shortestPause), longestPause)) {
			return ctx.Err()
		}
		if err := in.renewIfDue(ctx); err != nil {
			return err
		}
		// Collecting comes after this, so that it misses nothing that a worker said before it went.
		gone := in.gone
		in.gone = nil
		rows, err := in.collect(ctx)
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			answered = time.Now()
		}
		if err := in.report(ctx, rows, gone); err != nil {
			return err
		}
	}
	return nil
}

func (in *inquiry[A]) renewIfDue(ctx context.Context) error {
	if time.Since(in.renewed) < renewInterval {
		return nil
	}
	in.renewed = time.Now()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	ids := slices.Collect(maps.Keys(in.open))
	kept, err := in.queries.RenewQuestions(ctx, db.RenewQuestionsParams{Ids: ids, Seconds: lifetime.Seconds()})
	in.gone = slices.DeleteFunc(ids, func(id int64) bool { return slices.Contains(kept, id) })
	return err
}

func (in *inquiry[A]) collect(ctx context.Context) ([]db.CollectAnswersRow, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return in.queries.CollectAnswers(ctx, slices.Collect(maps.Keys(in.open)))
}

func (in *inquiry[A]) report(ctx context.Context, rows []db.CollectAnswersRow, gone []int64) error {
	for _, row := range rows {
		// Reading many large answers may take longer than a question lasts.
		if err := in.renewIfDue(ctx); err != nil {
			return err
		}
		question, isOpen := in.open[row.QuestionID]
		if !isOpen {
			continue
		}
		var opened envelope[A]
		if err := question.secret.decrypt(row.Ciphertext, &opened); err != nil {
			return fmt.Errorf("reading the answer of the worker %s: %w", question.worker.Name, err)
		}
		if opened.Value == nil {
			if !in.finish(row.QuestionID, opened.err()) {
				return errEnough
			}
		} else if !in.yield(Answer[A]{question.worker, *opened.Value}, nil) {
			return errEnough
		}
	}
	for _, id := range gone {
		if !in.finish(id, ErrGone) {
			return errEnough
		}
	}
	return nil
}

// finish closes a question if it is open, and reports whether the caller wants more.
func (in *inquiry[A]) finish(id int64, err error) bool {
	question, isOpen := in.open[id]
	delete(in.open, id)
	return !isOpen || err == nil || in.yield(Answer[A]{Worker: question.worker}, err)
}

func (in *inquiry[A]) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	// What cannot be deleted now expires, and a worker deletes it.
	_ = in.queries.WithdrawQuestions(ctx, in.all)
}
