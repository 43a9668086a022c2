package rabbitmq

import (
	"sync"
	"sync/atomic"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

// gate stops the reading of the socket while the inbox is full. The library
// buffers whatever it reads, and prefetch counts messages, not bytes.
type gate struct {
	inbox *drivers.Inbox
	limit int
	room  wait.Signal
	shut  atomic.Bool
	// slack raises the limit while an answer is awaited.
	slack atomic.Int64
}

func (g *gate) pass(closed <-chan struct{}) {
	for g.full() {
		g.shut.Store(true)
		select {
		case <-g.room:
		case <-closed:
			return
		}
	}
	g.shut.Store(false)
}

func (g *gate) full() bool {
	_, bytes := g.inbox.Held()
	return bytes >= g.limit+int(g.slack.Load())
}

// excess estimates how many of the inbox's messages lie beyond the limit.
func (g *gate) excess() int {
	messages, bytes := g.inbox.Held()
	return messages * max(bytes-g.limit, 0) / max(bytes, 1)
}

// await runs a call whose answer may lie behind unread messages. If more are
// unread than a socket's buffers hold, the broker drops us in any case.
func (g *gate) await(call func() error) error {
	const socketBuffers = 16 << 20
	g.slack.Add(socketBuffers)
	defer g.slack.Add(-socketBuffers)
	g.recheck()
	return call()
}

// recheck is called after the inbox has shrunk.
func (g *gate) recheck() { g.room.Send() }

// fittingPrefetch maps a replica's name to the number of messages that its
// memory held when it lost a connection with the gate shut. The broker drops a
// client that reads nothing for 30 s. Asking for as much again would repeat
// that for as long as the handler is down, each time at the cost of one of a
// quorum queue's deliveries.
var fittingPrefetch sync.Map
