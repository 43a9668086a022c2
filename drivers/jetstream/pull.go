package jetstream

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"subfleet/drivers"
	"subfleet/drivers/natsconn"
	"subfleet/internal/wait"
)

const (
	// longPull keeps an idle subscriber cheap. It suits a durable that a
	// successor can replace, ending the requests of a frozen owner.
	longPull = 30 * time.Second
	// shortPull is for the others: it has expired by the time a frozen owner
	// has lost its claim.
	shortPull = 4 * time.Second
	// answerWithin is how late the end of a request may be.
	answerWithin = 10 * time.Second
	// clusterPull has expired by the time that a frozen server is left. A request
	// that outlived it would have the durable replaced, which can take an election.
	clusterPull = 2 * time.Second
	// clusterSilence is a heartbeat and a half. In a cluster a request dies with
	// its leader, which only a missing heartbeat shows.
	clusterSilence = clusterPull * 3 / 4

	// The server drops a client for which 64 MiB are waiting. So a request gets
	// baseBytes, and more only for a known backlog and while the requests on its
	// connection stay below sharedBytes.
	baseBytes   = 32 << 10
	sharedBytes = 24 << 20
)

// puller keeps at most one pull request open.
type puller struct {
	conn           *natsconn.Conn
	subject, reply string
	expires        time.Duration
	clustered      bool
	// window bounds the inbox; maxBatch and maxBytes one request.
	window             int
	maxBatch, maxBytes int

	open bool
	// messages and bytes are what the open request has left, extra what it took
	// of the connection's share.
	messages, bytes, extra int
	// delivered means that the open request has brought a message, and oversize
	// that the next one is larger than the last request allowed.
	delivered, oversize bool
	lastSize            int
	backlog             uint64
	// heardAt is, in a cluster, when the open request was sent or last answered.
	heardAt  time.Time
	watchdog *time.Timer
}

func newPuller(d *durable, apiPrefix, reply string) puller {
	config, expires := &d.info.Config, shortPull
	if d.conn.Clustered() {
		expires = clusterPull
	} else if d.sole() && !d.adopted() {
		expires = longPull
	}
	window, buffer := max(d.sub.Window, 1), max(d.sub.BufferBytes, 1)
	return puller{
		conn: d.conn, subject: apiPrefix + "CONSUMER.MSG.NEXT." + d.topic.Stream + "." + d.name, reply: reply,
		// The server measures its own limit from a slightly later instant.
		expires: min(expires, cmp.Or(config.MaxRequestExpires*9/10, expires)),
		window:  window, clustered: d.conn.Clustered(),
		maxBatch: cmp.Or(config.MaxRequestBatch, window), maxBytes: cmp.Or(config.MaxRequestMaxBytes, buffer),
	}
}

// pull opens a request if none is open and the inbox is at least half empty.
func (c *consumer) pull() {
	p := &c.pulls
	if p.open || c.closed {
		return
	}
	held, heldBytes := c.inbox.Held()
	buffer := c.durable.sub.Buffer()
	if held > p.window/2 || heldBytes > buffer/2 || c.inbox.Err() != nil {
		return
	}
	p.open, p.delivered = true, false
	p.messages, p.bytes = min(p.window-held, p.maxBatch), min(buffer-heldBytes, p.maxBytes)
	if p.oversize {
		p.messages, p.bytes, p.oversize = 1, 0, false
	} else if p.bytes > baseBytes {
		expected := 2 * p.lastSize * int(min(p.backlog, uint64(p.messages)))
		p.extra = max(0, min(p.bytes-baseBytes, expected, sharedBytes-int(p.conn.Requested.Load())))
		p.conn.Requested.Add(int64(p.extra))
		p.bytes = baseBytes + p.extra
	}
	overdue := p.expires + answerWithin
	if p.hear(); p.clustered {
		overdue = clusterSilence
	}
	if p.watchdog == nil {
		p.watchdog = time.AfterFunc(overdue, c.pullOverdue)
	} else {
		p.watchdog.Reset(overdue)
	}
	// The heartbeat tells an idle reader how many deliveries there have been.
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`, p.messages, p.bytes, p.expires, p.expires/2)
	if err := p.conn.PublishRequest(p.subject, p.reply, request); err != nil {
		c.fail(err)
	}
}

func (p *puller) hear() {
	if p.clustered {
		p.heardAt = time.Now()
	}
}

func (c *consumer) pullOverdue() {
	defer drivers.Recover(c.durable.sub.Log, c.fail)
	if !c.pullIsSilent() {
		return
	}
	if c.pulls.clustered {
		// Once the consumer has a leader that answers, a request that is merely
		// slow has been answered too. Any other outcome shows at the next subscription.
		_, _ = c.durable.lookUp(c.alive, c.durable.name)
		if !wait.Sleep(c.alive, 50*time.Millisecond) || !c.pullIsSilent() {
			return
		}
	}
	c.fail(errors.New("the server stopped answering requests for messages"))
}

// pullIsSilent sets the watchdog again for a request that is still being answered.
func (c *consumer) pullIsSilent() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &c.pulls
	if left := clusterSilence - time.Since(p.heardAt); p.open && left > 0 {
		p.watchdog.Reset(left)
		return false
	}
	return p.open
}

// count reports whether a message was the last of its request.
func (p *puller) count(size int, backlog uint64) bool {
	p.lastSize, p.backlog, p.delivered = size, backlog, true
	p.messages--
	p.bytes -= size
	if p.messages > 0 && p.bytes != 0 {
		return false
	}
	p.end()
	return true
}

func (p *puller) end() {
	p.conn.Requested.Add(-int64(p.extra))
	p.open, p.extra = false, 0
}

func (p *puller) stop() {
	p.end()
	if p.watchdog != nil {
		p.watchdog.Stop()
	}
}

func (c *consumer) acceptStatus(header nats.Header) error {
	status, description := header.Get("Status"), header.Get("Description")
	switch {
	case status == "100":
		if count, err := strconv.ParseUint(header.Get("Nats-Last-Consumer"), 10, 64); err == nil {
			return cmp.Or(c.progress.expectDeliveries(count), c.acks.checkConfirmed())
		}
		return nil
	case status == "503":
		return errors.New("it has been deleted, or its server is away")
	case strings.Contains(description, "Batch Completed"):
		// This follows the last message of a request that count has ended.
		return nil
	case strings.Contains(description, "Exceeds MaxBytes"):
		c.pulls.oversize = !c.pulls.delivered
	case status == "408", strings.Contains(description, "Leadership Change"):
		c.pulls.backlog = 0
	default:
		return fmt.Errorf("the server answered %s %s", status, description)
	}
	c.pulls.end()
	c.pull()
	return nil
}
