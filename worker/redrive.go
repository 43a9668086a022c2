package worker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"subfleet/db"
	"subfleet/drivers"
	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/worker/delivery"
	"subfleet/worker/parking"
)

const redrivePageBytes = 4 << 20

var errRedriveEnded = errors.New("the redrive has no more letters")

// redrive is a goroutine that feeds one redrive's letters to a replica's engine.
type redrive struct {
	id    int64
	stop  context.CancelFunc
	ended chan struct{}
}

func (d *redrive) stopAndWait() {
	if d != nil {
		d.stop()
		<-d.ended
	}
}

// followRedrives starts the redrives that wait for this worker's subscribers,
// and stops those that were cancelled.
func (t *term) followRedrives(ctx context.Context) error {
	rows, err := t.queries.ListOwnRedrives(ctx, t.registration.ID)
	if err != nil {
		return err
	}
	former := t.redriving
	t.redriving = map[*replica]struct{}{}
	for _, row := range rows {
		if r := t.replicas[claimKey{subscriber: row.SubscriberID}]; r != nil {
			r.follow(row)
			t.redriving[r] = struct{}{}
			delete(former, r)
		}
	}
	for r := range former {
		r.follow(db.ListOwnRedrivesRow{})
	}
	return nil
}

// follow moves the replica a step towards running the wanted redrive, or none
// if its id is 0. The supervisor repeats it, and so retries after an error.
func (r *replica) follow(wanted db.ListOwnRedrivesRow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if running := r.redrive; running != nil {
		if running.id != wanted.ID {
			running.stop()
		}
		return
	}
	if wanted.ID == 0 || r.engine == nil || r.stopping.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(r.stopping)
	started, engine := &redrive{id: wanted.ID, stop: stop, ended: make(chan struct{})}, r.engine
	r.redrive = started
	go func() {
		defer close(started.ended)
		defer stop()
		if err := r.runRedrive(ctx, engine, wanted); err != nil && ctx.Err() == nil {
			r.logPaced(slog.LevelWarn, "a redrive was interrupted, and will go on", "redrive", wanted.ID, "error", err)
			wait.Sleep(ctx, time.Second)
		}
		r.mu.Lock()
		r.redrive = nil
		r.mu.Unlock()
		// The subscriber's next redrive may be waiting.
		r.worker.notified.Send()
	}()
}

func (r *replica) runRedrive(ctx context.Context, engine *delivery.Engine, request db.ListOwnRedrivesRow) error {
	letters := &redriveConsumer{replica: r, id: request.ID, fates: map[int64]fate{}, settled: wait.NewSignal()}
	if request.Resend {
		reading, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		correction, err := r.worker.queries.GetCorrection(reading, request.ID)
		if err != nil {
			return err
		}
		letters.correction = &correction
	}
	if request.Rate > 0 {
		// A twentieth of a second's worth at a time keeps the pace even.
		letters.pace = rate.NewLimiter(rate.Limit(request.Rate), int(max(1, min(request.Rate/20, 1000))))
	}
	feed := engine.NewFeed(delivery.Source{Store: letters.keep, Redrive: true, Corrected: request.Resend, OnFiltered: letters.noteFiltered})
	defer feed.Close()
	switch err := feed.Run(ctx, letters); {
	case err == nil:
		feed.Drain(delivery.InFlight)
		return nil
	case !errors.Is(err, errRedriveEnded):
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return r.worker.queries.FinishRedrive(ctx, request.ID)
}

// redriveConsumer reads dead letters as a driver reads a broker. A letter is
// removed when it is acknowledged, so a crash can repeat it but not lose it.
type redriveConsumer struct {
	replica *replica
	id      int64
	pace    *rate.Limiter
	// correction is nil unless this is a resend.
	correction *db.GetCorrectionRow
	// after is the id of the last letter received.
	after   int64
	settled wait.Signal

	mu sync.Mutex
	// fates holds the unsettled letters that were not delivered.
	fates     map[int64]fate
	unsettled int
}

// fate is what became of a letter that is acknowledged.
type fate int

const (
	letterDelivered fate = iota
	letterFiltered
	// letterFailed is a letter that stays.
	letterFailed
)

// read returns the next letters, and has more of them marked when it needs to.
func (c *redriveConsumer) read(ctx context.Context, most int) ([]db.ReadRedriveRow, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	queries := c.replica.worker.queries
	for {
		rows, err := queries.ReadRedrive(ctx, db.ReadRedriveParams{RedriveID: c.id, After: c.after, Most: int32(most), MostBytes: redrivePageBytes})
		if err != nil || len(rows) > 0 {
			return rows, err
		}
		if more, err := queries.MarkNextLetters(ctx, c.id); err != nil || !more {
			return nil, err
		}
	}
}

func (c *redriveConsumer) Receive(ctx context.Context, into []message.Message) (int, error) {
	if c.pace != nil {
		into = into[:min(len(into), c.pace.Burst())]
	}
	rows, err := c.read(ctx, len(into))
	if err == nil && c.pace != nil {
		err = c.pace.WaitN(ctx, len(rows))
	}
	if err != nil {
		return 0, err
	}
	if len(rows) == 0 {
		return 0, c.awaitSettled(ctx)
	}
	for i, row := range rows {
		into[i] = message.Message{
			ID: string(row.MessageID), Topic: string(row.Topic), Key: row.Key, Body: row.Body,
			Headers: db.UnpackHeaders(row.Headers), ContentType: string(row.ContentType), ContentEncoding: string(row.ContentEncoding),
			Position: db.UnpackPosition(row.LogPartition, row.LogOffset), Receipt: message.Receipt{Offset: row.ID},
		}
		if row.PublishedAt != nil {
			into[i].Time = *row.PublishedAt
		}
		if c.correction != nil {
			correct(&into[i], c.correction)
		}
		c.after = row.ID
	}
	c.addUnsettled(len(rows))
	return len(rows), nil
}

func correct(letter *message.Message, correction *db.GetCorrectionRow) {
	letter.Body = correction.CorrectedBody
	if correction.Uncompressed {
		letter.ContentEncoding = ""
		letter.Headers = slices.DeleteFunc(letter.Headers, func(header message.Header) bool { return strings.EqualFold(header.Name, "content-encoding") })
	}
}

func (c *redriveConsumer) noteFiltered(receipt message.Receipt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fates[receipt.Offset] = letterFiltered
}

func (c *redriveConsumer) addUnsettled(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsettled += n
	return c.unsettled
}

func (c *redriveConsumer) awaitSettled(ctx context.Context) error {
	for c.addUnsettled(0) > 0 {
		select {
		case <-c.settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errRedriveEnded
}

// keep records that letters failed again.
func (c *redriveConsumer) keep(ctx context.Context, letters []delivery.DeadLetter) error {
	params := db.KeepRedrivenLettersParams{RedriveID: c.id, Resend: c.correction != nil}
	for _, letter := range letters {
		params.Ids = append(params.Ids, letter.Receipt.Offset)
		params.Causes = append(params.Causes, c.replica.scrub(letter.Cause))
		params.Details = append(params.Details, c.replica.scrub(letter.Detail))
		params.Attempts = append(params.Attempts, int32(letter.Attempts))
		params.AttemptLogs = append(params.AttemptLogs, parking.AttemptLog(letter.AttemptLog, c.replica.scrub))
	}
	c.mu.Lock()
	for _, id := range params.Ids {
		c.fates[id] = letterFailed
	}
	c.mu.Unlock()
	w := c.replica.worker
	return w.bulkWrite(ctx, func() error { return w.queries.KeepRedrivenLetters(ctx, params) })
}

func (c *redriveConsumer) Settle(ctx context.Context, acks drivers.Acks) error {
	params := db.RemoveRedrivenLettersParams{RedriveID: c.id}
	c.mu.Lock()
	for _, receipts := range [][]message.Receipt{acks.Prefix, acks.Ahead} {
		for _, receipt := range receipts {
			fate := c.fates[receipt.Offset]
			if fate != letterFailed {
				params.Ids = append(params.Ids, receipt.Offset)
			}
			if fate == letterFiltered {
				params.FilteredIds = append(params.FilteredIds, receipt.Offset)
			}
			delete(c.fates, receipt.Offset)
		}
	}
	c.mu.Unlock()
	w := c.replica.worker
	if err := w.bulkWrite(ctx, func() error { return w.queries.RemoveRedrivenLetters(ctx, params) }); err != nil {
		return err
	}
	c.addUnsettled(-len(acks.Prefix) - len(acks.Ahead))
	c.settled.Send()
	return nil
}

func (*redriveConsumer) SettlesAhead() bool { return true }

func (*redriveConsumer) Close(context.Context, drivers.Departure) error { return nil }
