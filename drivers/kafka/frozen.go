package kafka

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/internal/egress"
)

const (
	// overdueAfter is longer than a broker holds an idle fetch.
	overdueAfter = time.Second
	// askEvery is how often the cluster is asked while an answer stays overdue.
	askEvery = 400 * time.Millisecond
	// avoidFor lets the client learn new leaders before it may dial the broker again.
	avoidFor = 2 * time.Second
)

// errFenced has the form of a refused dial, after which the client looks for another broker.
var errFenced error = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("the cluster has given this broker up")}

// frozenWatch ends a client's waits for a broker that the cluster has given up.
// A frozen broker closes no connection, so the client would wait 10 s for each
// request. A shorter time-out would fail brokers that are merely slow.
type frozenWatch struct {
	dial egress.Dial
	log  *slog.Logger

	// asking lets one question run at a time, and guards its answer.
	asking  sync.Mutex
	askedAt time.Time
	live    []string

	mu      sync.Mutex
	client  *kgo.Client
	avoided map[string]time.Time
}

// OnNewClient implements kgo.HookNewClient.
func (w *frozenWatch) OnNewClient(client *kgo.Client) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.client = client
}

func (w *frozenWatch) dialWatched(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	avoided := time.Now().Before(w.avoided[address])
	w.mu.Unlock()
	if avoided {
		return nil, errFenced
	}
	// A host that has lost its power or its network does not even accept a connection.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	dialing := w.newAlarm(address, func() { cancel(errFenced) })
	dialing.set()
	conn, err := w.dial(ctx, network, address)
	dialing.clear()
	if err != nil && errors.Is(context.Cause(ctx), errFenced) {
		return nil, errFenced
	}
	if err != nil {
		return nil, err
	}
	return &watchedConn{conn, w.newAlarm(address, func() { _ = conn.Close() })}, nil
}

// watchedConn relies on the client's reading only while it awaits an answer.
type watchedConn struct {
	net.Conn
	alarm *overdueAlarm
}

func (c *watchedConn) Read(into []byte) (int, error) {
	c.alarm.set()
	defer c.alarm.clear()
	return c.Conn.Read(into)
}

// overdueAlarm asks about one broker for as long as a wait for it is overdue.
type overdueAlarm struct {
	mu      sync.Mutex
	timer   *time.Timer
	waiting bool
}

func (w *frozenWatch) newAlarm(address string, abort func()) *overdueAlarm {
	a := new(overdueAlarm)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timer = time.AfterFunc(time.Hour, func() {
		defer drivers.Recover(w.log, func(error) { abort() })
		givenUp := w.givenUp(address)
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.waiting && givenUp {
			abort()
		} else if a.waiting {
			a.timer.Reset(askEvery)
		}
	})
	a.timer.Stop()
	return a
}

func (a *overdueAlarm) set() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = true
	a.timer.Reset(overdueAfter)
}

func (a *overdueAlarm) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = false
	a.timer.Stop()
}

// givenUp reports whether the cluster no longer lists a broker, and if so steers
// the client away from it.
func (w *frozenWatch) givenUp(address string) bool {
	w.mu.Lock()
	client := w.client
	w.mu.Unlock()
	w.asking.Lock()
	defer w.asking.Unlock()
	if time.Since(w.askedAt) >= askEvery {
		w.live, w.askedAt = w.liveBrokers(client), time.Now()
	}
	if len(w.live) == 0 || slices.Contains(w.live, address) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.avoided[address] = time.Now().Add(avoidFor)
	// The addresses are well formed, which is all that this checks.
	_ = client.UpdateSeedBrokers(w.live...)
	client.ForceMetadataRefresh()
	return true
}

// liveBrokers returns the addresses that the first broker to answer lists. It
// returns none for a cluster of one, which has nobody else to ask.
func (w *frozenWatch) liveBrokers(client *kgo.Client) (addresses []string) {
	brokers := client.DiscoveredBrokers()
	if len(brokers) < 2 {
		return nil
	}
	// Nobody waits for the question to the frozen broker, which may be queued
	// behind the very request that is to be ended. It ends with that one.
	answers := make(chan []kmsg.MetadataResponseBroker, len(brokers))
	for _, broker := range brokers {
		go func() {
			defer drivers.Recover(w.log, func(error) {})
			ctx, cancel := context.WithTimeout(client.Context(), requestTimeout)
			defer cancel()
			if answer, err := brokersRequest().RequestWith(ctx, broker); err == nil {
				answers <- answer.Brokers
			}
		}()
	}
	select {
	case listed := <-answers:
		for _, broker := range listed {
			addresses = append(addresses, net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
		}
	case <-time.After(overdueAfter):
	case <-client.Context().Done():
	}
	return addresses
}

// brokersRequest asks for the brokers, and for no topic.
func brokersRequest() *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	return request
}
