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

	"github.com/jackc/pgx/v5"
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

// deployment is two API nodes behind HAProxy, workers, and a loaded subscriber on
// each broker. Every node reaches PostgreSQL, and every subscriber its broker,
// through a proxy that can fail.
type deployment struct {
	t        testing.TB
	postgres *servers.Postgres
	apis     []*fleet.API
	apiPath  *servers.Proxy
	client   fleet.Client
	workers  []*worker
	lanes    []*lane
	// shared are unordered lanes, whose replicas come and go.
	shared []*lane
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

func newDeployment(t testing.TB, workers int, factories []string) *deployment {
	d := &deployment{t: t, postgres: servers.NewPostgres(t)}
	d.apiPath = servers.NewProxy(t, d.postgres.URL)
	for range 2 {
		d.apis = append(d.apis, fleet.StartAPI(t, d.apiPath.URL))
	}
	suspectNobody(t, d.postgres.URL)
	d.client = fleet.NewClient(t, balance(t, d.apis))
	for i := range workers {
		path := servers.NewProxy(t, d.postgres.URL)
		d.workers = append(d.workers, &worker{Worker: fleet.StartWorker(t, path.URL, fmt.Sprint("worker-", i)), path: path})
	}
	for _, factory := range factories {
		if factory == "bus" {
			d.lanes = append(d.lanes, d.subscribe(&lane{Stream: traffic.NewBusStream(t, d.apiPath.URL), ledger: traffic.NewLedger(t, keys)}))
		} else {
			d.lanes = append(d.lanes, d.newLane(factory, traffic.Broker(t, factory, true)))
		}
	}
	for _, lane := range d.lanes {
		lane.stopSending = lane.ledger.SendSteadily(lane.Stream, load)
	}
	d.awaitFlow()
	return d
}

func (d *deployment) newLane(factory string, broker *servers.Broker) *lane {
	l := &lane{Stream: traffic.NewStream(d.t, factory, broker), ledger: traffic.NewLedger(d.t, keys), path: broker.Proxy(d.t)}
	l.URL = l.path.URL
	return d.subscribe(l)
}

// outsideLanes leaves out the bus, whose broker is PostgreSQL.
func (d *deployment) outsideLanes() []*lane {
	return slices.DeleteFunc(slices.Clone(d.lanes), func(l *lane) bool { return l.Broker == nil })
}

func (d *deployment) subscribe(l *lane) *lane {
	d.client.Create(l.Name, l.Config(l.ledger.URL, nil))
	d.client.AwaitPhase(l.Name, "running")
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
func (d *deployment) awaitFlow() {
	d.t.Helper()
	targets := make([]int, len(d.lanes))
	for i, lane := range d.lanes {
		tally := lane.ledger.Tally()
		targets[i] = tally.Delivered + tally.Missing + 1
	}
	for i, lane := range d.lanes {
		for deadline := time.Now().Add(fleet.Patience); lane.ledger.Tally().Delivered < targets[i]; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				d.t.Fatalf("%s is stalled: %+v, %+v", lane.Factory.ID, lane.ledger.Tally(), d.client.State(lane.Name))
			}
		}
		d.client.AwaitPhase(lane.Name, "running")
	}
}

// finish stops the load, and requires that nothing is lost or out of order.
func (d *deployment) finish() {
	d.t.Helper()
	for _, lane := range d.lanes {
		lane.stopSending()
	}
	for _, lane := range d.lanes {
		tally, err := lane.ledger.Check(fleet.Patience / 4)
		state := d.client.AwaitPhase(lane.Name, "running")
		d.t.Logf("%-13s %7d delivered, %d lost, %d out of order, %d repeated, %d dead letters",
			lane.Factory.ID, tally.Delivered, tally.Missing, tally.OutOfOrder, tally.Repeated, state.DeadLetters)
		if err != nil || state.DeadLetters > 0 {
			d.t.Errorf("%s: %v; its state: %+v", lane.Factory.ID, err, state)
		}
	}
}

// lanesOf returns the lanes that run on a worker.
func (d *deployment) lanesOf(w *worker) []*lane {
	return slices.DeleteFunc(slices.Clone(d.lanes), func(l *lane) bool {
		return !slices.Contains(d.client.AwaitPhase(l.Name, "running").Workers, w.Name)
	})
}

// awaitBalance waits until the lanes are spread evenly.
func (d *deployment) awaitBalance() {
	fleet.Eventually(d.t, "an even load", func() bool {
		return !slices.ContainsFunc(d.workers, func(w *worker) bool { return len(d.lanesOf(w)) < len(d.lanes)/len(d.workers) })
	})
	d.awaitFlow()
}

// order repeats a start or stop until the fleet has taken it.
func (d *deployment) order(verb, id string) {
	d.t.Helper()
	fleet.Eventually(d.t, "the "+verb+" of "+id, func() bool {
		status, _, _ := d.client.Try("POST subscribers/"+id+"/"+verb, nil)
		return status == 200 || status == 405
	})
}

// suspectNobody keeps subscribers in their workers. Workers are killed so often here
// that all would otherwise be isolated in child processes, which a freeze misses.
func suspectNobody(t testing.TB, databaseURL string) {
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "CREATE OR REPLACE VIEW suspect_claims AS SELECT subscriber_id, replica FROM worker_losses WHERE false")
	require.NoError(t, err)
}
