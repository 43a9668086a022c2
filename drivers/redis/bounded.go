package redis

import (
	"errors"
	"math"
	"net"
	"sync/atomic"
)

const (
	// maxPage keeps one fetch from holding up the server's other clients.
	maxPage = 1024
	// What the protocol adds to an entry, and to each of its names and values.
	entryOverhead, fieldOverhead = 80, 16
	// Beside its entries a reply may list the groups, and repeat the entry that ended a wait.
	replyOverhead = 256 << 10
)

var errOverBudget = errors.New("the reply is larger than the subscriber's buffer")

// boundedConn is a connection of its own that reads entries in pages of about
// budget bytes. Redis limits a reply only by its count, and large entries may
// follow small ones, so a reply that grows too large is given up half read. It
// then fails with errOverBudget, and the next command connects anew.
type boundedConn struct {
	*node
	budget func() int
	// pageBudget is what budget gave when pageSize was chosen.
	pageBudget, largestPage int
	// pageSize is how many entries to ask for.
	pageSize int
	// allowance is how many more bytes the reply being read may take.
	allowance atomic.Int64
}

func newBoundedConn(master *node, budget func() int, largestPage int) *boundedConn {
	b := &boundedConn{budget: budget, largestPage: min(largestPage, maxPage), pageSize: 1}
	b.node = master.dedicated(func(conn net.Conn) (net.Conn, error) { return meteredConn{conn, &b.allowance}, nil })
	return b
}

// expectPage sets the allowance for the next reply. A single entry may have any size.
func (b *boundedConn) expectPage() {
	if b.pageSize == 1 {
		b.allowance.Store(math.MaxInt64)
	} else {
		b.allowance.Store(int64(3*b.pageBudget + replyOverhead))
	}
}

// resizePage sizes the next page by the entries of the last.
func (b *boundedConn) resizePage(entries []any) {
	size := 1
	for _, entry := range entries {
		size += entryOverhead
		for _, field := range list(item(entry, 1)) {
			size += len(text(field)) + fieldOverhead
		}
	}
	b.pageBudget = b.budget()
	b.pageSize = max(1, min(8*b.pageSize, b.pageBudget*len(entries)/size, b.largestPage))
}

type meteredConn struct {
	net.Conn
	allowance *atomic.Int64
}

func (c meteredConn) Read(into []byte) (int, error) {
	if c.allowance.Load() < 0 {
		return 0, errOverBudget
	}
	n, err := c.Conn.Read(into)
	c.allowance.Add(-int64(n))
	return n, err
}
