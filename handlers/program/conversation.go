package program

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"subfleet/handlers"
	"subfleet/message/jsonscan"
)

const (
	maxAnswerLine = 4 << 20
	// maxKeptBuffer keeps one large message from pinning its memory.
	maxKeptBuffer = 256 << 10
	// maxUnread events in the queue mean that the program has stopped reading.
	maxUnread = 4096
)

var interrupted = handlers.Interruption

// response is the program's answer or, if it will never give one, why not.
type response struct {
	answer answer
	lost   *handlers.Result
}

// conversation matches the events sent to one process with its answers.
type conversation struct {
	input *os.File

	mu     sync.Mutex
	lastID uint64
	// queued is bounded by the number of calls in flight, and follows unsent.
	queued    []event
	unsent    []byte
	unsentSet sync.Cond
	writing   bool
	waiting   map[uint64]chan<- response
	// closing means that no more events are taken, and ended that the process is dying.
	closing, ended bool
	blame          *handlers.Result
}

func newConversation(input *os.File) *conversation {
	c := &conversation{input: input, waiting: map[uint64]chan<- response{}}
	c.unsentSet.L = &c.mu
	return c
}

// event appends an event's text, and names who waits for the answer, if anyone.
type event struct {
	append func(dst []byte) []byte
	to     chan<- response
}

func verbatim(text []byte) func([]byte) []byte {
	return func(dst []byte) []byte { return append(dst, text...) }
}

// ask sends an event. Exactly one response follows, for which to must have room.
// appendEvent is called before that, or never.
func (c *conversation) ask(appendEvent func([]byte) []byte, to chan<- response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		to <- response{lost: &interrupted}
		return
	}
	c.enqueue(event{appendEvent, to})
}

// tell sends an event that needs no answer, unless the program is not reading.
func (c *conversation) tell(text []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing && len(c.queued) < maxUnread {
		c.enqueue(event{append: verbatim(text)})
	}
}

func (c *conversation) enqueue(e event) {
	alone := len(c.waiting) == 0 && !c.writing
	c.queued = append(c.queued, e)
	c.encode()
	if alone && cap(c.unsent) <= maxKeptBuffer {
		c.writeNow()
	}
	if len(c.unsent)+len(c.queued) > 0 {
		c.unsentSet.Signal()
	}
}

// encode turns queued events into text, but only as far ahead of the program as
// a write needs, so that large messages are not all held twice.
func (c *conversation) encode() {
	n := 0
	for ; n < len(c.queued) && len(c.unsent) < maxKeptBuffer/2; n++ {
		e := c.queued[n]
		c.lastID++
		c.unsent = strconv.AppendUint(append(c.unsent, `{"id":"`...), c.lastID, 10)
		c.unsent = append(e.append(append(c.unsent, `",`...)), '\n')
		if e.to != nil {
			c.waiting[c.lastID] = e.to
		}
	}
	c.queued = slices.Delete(c.queued, 0, n)
}

// writeNow writes what the pipe takes without waiting. With one event at a
// time that is nearly always all, and waking the writer would cost more.
func (c *conversation) writeNow() {
	if raw, err := c.input.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			n, _ := syscall.Write(int(fd), c.unsent) // The writer deals with the rest.
			c.unsent = slices.Delete(c.unsent, 0, max(n, 0))
			return true
		})
	}
}

// writeEvents sends in one write all that gathered during the last one.
func (c *conversation) writeEvents() {
	defer c.input.Close()
	var events []byte
	for {
		c.mu.Lock()
		c.writing = false
		for c.encode(); len(c.unsent) == 0 && !c.closing; c.encode() {
			c.unsentSet.Wait()
		}
		events, c.unsent, c.writing = c.unsent, events[:0], true
		c.mu.Unlock()
		if len(events) == 0 {
			return
		}
		// A program that stopped reading is found out by its exit, or by a time-out.
		if _, err := c.input.Write(events); err != nil {
			return
		}
		if cap(events) > maxKeptBuffer {
			events = nil
		}
	}
}

// readAnswers returns an error for output that is not an answer.
func (c *conversation) readAnswers(output io.Reader) error {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxAnswerLine)
	for lines.Scan() {
		line := bytes.TrimSpace(jsonscan.TrimBOM(lines.Bytes()))
		if len(line) == 0 {
			continue
		}
		var said answer
		if err := json.Unmarshal(line, &said); err != nil || !c.deliver(said) {
			return fmt.Errorf("the program printed %.200q, which is not an answer to an event; write logs to standard error", line)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the program printed a line of over %d MiB", maxAnswerLine>>20)
	}
	return nil
}

// deliver is false if the answer names no event. One that nobody waits for,
// such as that to an error event, is dropped.
func (c *conversation) deliver(said answer) bool {
	id, err := strconv.ParseUint(string(said.ID), 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	if to, waits := c.waiting[id]; waits {
		delete(c.waiting, id)
		to <- response{answer: said}
	}
	return err == nil && id > 0 && id <= c.lastID
}

func (c *conversation) isOpen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closing
}

func (c *conversation) endInput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closing = true
	c.unsentSet.Signal()
}

// end runs kill the first time only, as the process's id is reused afterwards.
func (c *conversation) end(kill func()) {
	c.endInput()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.ended = true
		kill()
	}
}

// setBlame records why the process ends. The first reason stands.
func (c *conversation) setBlame(blame handlers.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blame == nil {
		c.blame = &blame
	}
}

// abandon answers those who still wait. Only the oldest is blamed, since a
// program that works in turn never got to the others.
func (c *conversation) abandon(exit handlers.Result) {
	c.setBlame(exit)
	c.mu.Lock()
	defer c.mu.Unlock()
	result := c.blame
	for _, id := range slices.Sorted(maps.Keys(c.waiting)) {
		c.waiting[id] <- response{lost: result}
		result = &interrupted
	}
	for _, e := range c.queued {
		if e.to != nil {
			e.to <- response{lost: result}
			result = &interrupted
		}
	}
	clear(c.waiting)
	c.queued = nil
}
