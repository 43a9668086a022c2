package postgres_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/postgres"
	"subfleet/handlers/sqlhandler"
	"subfleet/message"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// idForms has the ids of a broker that shares partitions, and of two that do not.
var idForms = []struct {
	format  string
	sharing drivers.Sharing
}{{"orders/3/%d", drivers.ByPartition}, {"orders/%d-0", drivers.Exclusive}, {"ORDERS:%d:17", drivers.ByMessage}}

// counter inserts each message's number, so a repeat would show as a second row.
type counter struct {
	*postgrestest.Database
	env    handlers.Env
	format string
}

func onEachIDForm(t *testing.T, test func(t *testing.T, c counter)) {
	for _, form := range idForms {
		t.Run(form.format, func(t *testing.T) {
			t.Parallel()
			d := postgrestest.New(t, "CREATE TABLE t (n int)")
			c := counter{d, d.Env(), form.format}
			c.env.Sharing = form.sharing
			test(t, c)
		})
	}
}

func (c counter) open() handlers.Handler {
	return handlertest.Open(c.T, sqlhandler.Kind, handlertest.Settings{
		"pool": postgrestest.PoolName, "statement": "INSERT INTO t VALUES ($1)", "params": []string{"json"}, "exactlyOnce": true,
	}, c.env)
}

func (c counter) message(n int) message.Message {
	return message.Message{ID: fmt.Sprintf(c.format, n), Body: fmt.Append(nil, n), Time: time.Unix(int64(n), 0), Receipt: message.Receipt{Offset: int64(n)}}
}

func (c counter) call(from, to int) *handlers.Call {
	var messages []*message.Decoded
	for n := from; n < to; n++ {
		messages = append(messages, handlertest.Message(c.message(n)))
	}
	return handlertest.NewCall(messages...)
}

// deliver repeats a call until all its messages are done.
func (c counter) deliver(handler handlers.Handler, call *handlers.Call) {
	for {
		handler.Handle(c.T.Context(), call)
		outcomes := handlertest.Outcomes(*call)
		if !slices.Contains(outcomes, handlers.Interrupted) {
			assert.Equal(c.T, slices.Repeat([]handlers.Outcome{handlers.Done}, len(outcomes)), outcomes, call.Results[0])
			return
		}
	}
}

func (c counter) counts() string {
	return c.Text("SELECT count(*) || ' rows of ' || count(DISTINCT n) FROM t")
}

func TestOwnersThatRaceApplyEachMessageOnce(t *testing.T) {
	onEachIDForm(t, func(t *testing.T, c counter) {
		var owners sync.WaitGroup
		for _, size := range []int{30, 50, 100, 300} {
			handler := c.open()
			owners.Go(func() {
				for from := 0; from < 600; from += size {
					c.deliver(handler, c.call(from, from+size))
				}
			})
		}
		owners.Wait()
		assert.Equal(t, "600 rows of 600", c.counts())
	})
}

func TestARepeatIsNotBlamedForItsOwnRow(t *testing.T) {
	onEachIDForm(t, func(t *testing.T, c counter) {
		c.Run("ALTER TABLE t ADD UNIQUE (n)")
		handler, twice := c.open(), c.call(0, 3)
		twice.Messages[2] = twice.Messages[0]
		c.deliver(handler, twice)
		c.deliver(handler, c.call(0, 5))
		assert.Equal(t, "5 rows of 5", c.counts())
	})
}

// deafConn loses the connection in place of the reply to a large request.
type deafConn struct {
	net.Conn
	armed *atomic.Bool
	deaf  atomic.Bool
}

func (c *deafConn) Write(data []byte) (int, error) {
	if len(data) > 3000 && c.armed.CompareAndSwap(true, false) {
		c.deaf.Store(true)
	}
	return c.Conn.Write(data)
}

func (c *deafConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.deaf.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func TestALostReplyToTheCommitRepeatsNothing(t *testing.T) {
	d := postgrestest.New(t, "CREATE TABLE t (n int)")
	var armed atomic.Bool
	config := d.Pool.Config()
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &deafConn{Conn: conn, armed: &armed}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	c := counter{d, d.Env(), idForms[0].format}
	c.env.Sharing, c.env.Pools[postgrestest.PoolName] = drivers.ByPartition, pool
	handler, call := c.open(), c.call(0, 100)

	armed.Store(true)
	handler.Handle(t.Context(), call)
	require.Equal(t, "connection lost", call.Results[0].Cause)
	require.Eventually(t, func() bool { return c.counts() == "100 rows of 100" }, handlertest.Patience, 10*time.Millisecond)
	c.deliver(handler, call)
	assert.Equal(t, "100 rows of 100", c.counts())
}

func TestRecordsArePrunedBehindAcknowledgements(t *testing.T) {
	onEachIDForm(t, func(t *testing.T, c counter) {
		handler, records := c.open(), postgres.NewRecords(c.Pool, c.env)
		c.deliver(handler, c.call(0, 1100))
		parked := func(_ context.Context, yield func(string)) error { yield(c.message(5).ID); return nil }
		prune := func(grace time.Duration, acks drivers.Acks) string {
			pruner := records.NewPruner(func() int { return 1 }, grace)
			pruner.Received([]message.Message{c.message(1024)})
			pruner.Settled(acks)
			require.NoError(t, pruner.Prune(t.Context(), parked))
			return c.Text("SELECT count(*) FROM subfleet_applied")
		}
		all, receipts := c.Text("SELECT count(*) FROM subfleet_applied"), []message.Receipt{c.message(1024).Receipt}
		assert.Equal(t, all, prune(0, drivers.Acks{}), "nothing is acknowledged")
		assert.Equal(t, all, prune(0, drivers.Acks{Ahead: receipts}), "earlier ones are not acknowledged")
		assert.Equal(t, all, prune(time.Hour, drivers.Acks{Prefix: receipts}), "the grace is not over")
		assert.Equal(t, map[bool]string{true: "2", false: "77"}[c.env.Sharing == drivers.ByPartition], prune(0, drivers.Acks{Prefix: receipts}))

		c.deliver(handler, c.call(5, 6))
		c.deliver(handler, c.call(1024, 1100))
		assert.Equal(t, "1100 rows of 1100", c.counts())

		require.NoError(t, records.Clear(t.Context()))
		c.deliver(handler, c.call(1099, 1100))
		assert.Equal(t, "1101 rows of 1100", c.counts())
	})
}
