// Package ask lets an API node ask workers something through PostgreSQL while a
// user waits, and leaves nothing there that can be read afterwards.
//
// A question is a row for one worker, and each answer is a row that the API node
// deletes as it reads it. The tables are unlogged, so they reach no WAL, standby
// or archive. Their contents are encrypted with a key that is made for one
// question and is never stored, so dead rows, dumps and statement logs tell nothing.
//
// The API node polls, and so works behind a connection pooler. It renews its
// question while it waits. If it dies the question expires, and the worker stops
// working on it and deletes it.
package ask

import (
	"errors"
	"time"
)

const (
	// MaxBytes bounds a question, and each answer, as JSON.
	MaxBytes = 16 << 20
	// lifetime is how long a question lasts unless it is renewed.
	lifetime      = 5 * time.Second
	renewInterval = time.Second
	queryTimeout  = 5 * time.Second
)

// Kind is a sort of question, whose body is a Q and whose answers are each an A.
// Both travel as JSON.
type Kind[Q, A any] struct {
	Name string
	// Most is how many such questions one worker works on at once.
	Most int
}

var (
	// ErrNoWorker means that no active worker has what a question needs.
	ErrNoWorker = errors.New("no active worker can answer")
	// ErrBusy means that the worker has Kind.Most such questions already.
	ErrBusy = errors.New("the worker is busy with other such requests; try again in a moment")
	// ErrGone means that the worker will not finish its answer.
	ErrGone = errors.New("the worker went away before it had answered")
	// ErrTooLarge means that a question or an answer passes MaxBytes.
	ErrTooLarge = errors.New("it is larger than the 16 MiB that can pass between an API node and a worker")
)

// envelope is one row of answers. The last has no Value.
type envelope[A any] struct {
	Value *A     `json:"value,omitempty"`
	Busy  bool   `json:"busy,omitempty"`
	Error string `json:"error,omitempty"`
}

func (e envelope[A]) err() error {
	switch {
	case e.Busy:
		return ErrBusy
	case e.Error != "":
		return errors.New(e.Error)
	}
	return nil
}
