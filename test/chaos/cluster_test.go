// Package chaos injects faults into a fleet of real processes under load, and
// checks the promises against a ledger. Its benchmarks time the recoveries.
package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

func TestMain(m *testing.M) { servers.Main(m) }

const (
	keys = 20
	// load is each stream's messages a second.
	load = 100
)

// cluster is two API nodes behind HAProxy, workers, and a loaded subscriber on
// each broker. Every node reaches PostgreSQL, and every subscriber its broker,
// through a proxy that can fail.
type cluster struct {
	t        testing.TB
	postgres *servers.Postgres
	apis     []*fleet.API
	apiPath  *servers.Proxy
	client   fleet.Client
	workers  []*worker
	lanes    []*lane
}

type worker struct {
	*fleet.Worker
	path *servers.Proxy
}

type lane struct {
	*traffic.Stream
	ledger      *traffic.Ledger
	path        *servers.Proxy
	stopSending func()
}

func newCluster(t testing.TB, workers int, factories []string) *cluster {
	c := &cluster{t: t, postgres: servers.NewPostgres(t)}
	c.apiPath = servers.NewProxy(t, c.postgres.URL)
	for range 2 {
		c.apis = append(c.apis, fleet.StartAPI(t, c.apiPath.URL))
	}
	c.client = fleet.NewClient(t, balance(t, c.apis))
	for i := range workers {
		path := servers.NewProxy(t, c.postgres.URL)
		c.workers = append(c.workers, &worker{Worker: fleet.StartWorker(t, path.URL, fmt.Sprint("worker-", i)), path: path})
	}
	for _, factory := range factories {
		if factory == "bus" {
			c.lanes = append(c.lanes, c.subscribe(&lane{Stream: traffic.NewBusStream(t, c.apiPath.URL), ledger: traffic.NewLedger(t, keys)}))
		} else {
			c.lanes = append(c.lanes, c.newLane(factory, traffic.Broker(t, factory, true)))
		}
	}
	for _, lane := range c.lanes {
		lane.stopSending = lane.ledger.SendSteadily(lane.Stream, load)
	}
	c.awaitFlow()
	return c
}

func (c *cluster) newLane(factory string, broker *servers.Broker) *lane {
	l := &lane{Stream: traffic.NewStream(c.t, factory, broker), ledger: traffic.NewLedger(c.t, keys), path: broker.Proxy(c.t)}
	l.URL = l.path.URL
	return c.subscribe(l)
}

// outsideLanes leaves out the bus, whose broker is PostgreSQL.
func (c *cluster) outsideLanes() []*lane {
	return slices.DeleteFunc(slices.Clone(c.lanes), func(l *lane) bool { return l.Broker == nil })
}

func (c *cluster) subscribe(l *lane) *lane {
	c.client.Create(l.Name, l.Config(l.ledger.URL, nil))
	c.client.AwaitPhase(l.Name, "running")
	return l
}

// balance starts HAProxy in front of the nodes, and returns its URL.
func balance(t testing.TB, apis []*fleet.API) string {
	addr := fmt.Sprintf("127.0.0.1:%d", servers.FreePort(t))
	config := fmt.Sprintf(`
defaults
  mode http
  timeout connect 5s
  timeout client 2m
  timeout server 2m
  retries 3
  option redispatch 1
listen api
  bind %s
  option httpchk GET /readyz
  default-server check inter 200ms rise 1 fall 2
  timeout check 10s
`, addr)
	for i, api := range apis {
		config += fmt.Sprintf("  server api%d %s\n", i, strings.TrimPrefix(api.URL, "http://"))
	}
	path := filepath.Join(servers.Dir(t, "haproxy"), "haproxy.cfg")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	servers.Run(t, servers.Command{Path: servers.Program(t, "haproxy"), Args: []string{"-db", "-f", path}})
	servers.AwaitPort(t, addr)
	return "http://" + addr
}

// awaitFlow waits until every subscriber reads running, and has been given all
// that was sent before now.
func (c *cluster) awaitFlow() {
	c.t.Helper()
	targets := make([]int, len(c.lanes))
	for i, lane := range c.lanes {
		tally := lane.ledger.Tally()
		targets[i] = tally.Delivered + tally.Missing + 1
	}
	for i, lane := range c.lanes {
		for deadline := time.Now().Add(fleet.Patience); lane.ledger.Tally().Delivered < targets[i]; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				c.t.Fatalf("%s is stalled: %+v, %+v", lane.Factory.ID, lane.ledger.Tally(), c.client.State(lane.Name))
			}
		}
		c.client.AwaitPhase(lane.Name, "running")
	}
}

// finish stops the load, and requires that nothing is lost or out of order.
func (c *cluster) finish() {
	c.t.Helper()
	for _, lane := range c.lanes {
		lane.stopSending()
	}
	for _, lane := range c.lanes {
		tally, err := lane.ledger.Check(fleet.Patience / 4)
		state := c.client.AwaitPhase(lane.Name, "running")
		c.t.Logf("%-13s %7d delivered, %d lost, %d out of order, %d repeated, %d dead letters",
			lane.Factory.ID, tally.Delivered, tally.Missing, tally.OutOfOrder, tally.Repeated, state.DeadLetters)
		if err != nil || state.DeadLetters > 0 {
			c.t.Errorf("%s: %v; its state: %+v", lane.Factory.ID, err, state)
		}
	}
}

// lanesOf returns the lanes that run on a worker.
func (c *cluster) lanesOf(w *worker) []*lane {
	return slices.DeleteFunc(slices.Clone(c.lanes), func(l *lane) bool {
		return !slices.Contains(c.client.AwaitPhase(l.Name, "running").Workers, w.Name)
	})
}

// awaitBalance waits until the lanes are spread evenly.
func (c *cluster) awaitBalance() {
	fleet.Eventually(c.t, "an even load", func() bool {
		return !slices.ContainsFunc(c.workers, func(w *worker) bool { return len(c.lanesOf(w)) < len(c.lanes)/len(c.workers) })
	})
	c.awaitFlow()
}

// order repeats a start or stop until the fleet has taken it.
func (c *cluster) order(verb, id string) {
	c.t.Helper()
	fleet.Eventually(c.t, "the "+verb+" of "+id, func() bool {
		status, _, _ := c.client.Try("POST subscribers/"+id+"/"+verb, nil)
		return status == 200 || status == 405
	})
}
