package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// fault breaks something, and mends it again before it returns.
type fault struct {
	name string
	// weight is how often it is drawn; the slow ones are drawn less.
	weight int
	inject func(*cluster, *rand.Rand)
}

var faults = []fault{
	{"kill -9 a worker", 10, killWorker},
	{"freeze and thaw a worker", 4, freezeWorker},
	{"SIGTERM a worker", 8, restartWorker},
	{"cut a worker off from PostgreSQL", 4, cutOffPostgres},
	{"cut a subscriber off from its broker", 8, cutOffBroker},
	{"terminate a worker's backend", 8, terminateBackend},
	{"restart PostgreSQL", 3, restartPostgres},
	{"promote a standby", 1, promoteStandby},
	{"restart a broker", 2, restartBroker},
	{"miss notifications", 3, missNotifications},
	{"take a handler down", 4, failHandler},
	{"kill -9 an API node", 2, killAPI},
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// briefOrLong pauses for less than a lease lasts, or for more.
func briefOrLong(random *rand.Rand) {
	time.Sleep(time.Duration(pick(random, []int{300, 1500, 3300, 5500})) * time.Millisecond)
}

func killWorker(c *cluster, random *rand.Rand) {
	w := pick(random, c.workers)
	w.Kill()
	time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
	w.Start(c.t)
}

func freezeWorker(c *cluster, random *rand.Rand) {
	w := pick(random, c.workers)
	w.Freeze()
	briefOrLong(random)
	w.Thaw()
}

func restartWorker(c *cluster, random *rand.Rand) { c.restart(pick(random, c.workers)) }

func (c *cluster) restart(w *worker) {
	w.Signal(syscall.SIGTERM)
	require.NoError(c.t, w.Wait(c.t), "the worker did not exit cleanly")
	w.Start(c.t)
}

func cutOffPostgres(c *cluster, random *rand.Rand) {
	w := pick(random, c.workers)
	w.path.Blackhole()
	briefOrLong(random)
	w.path.Restore(c.t)
}

func cutOffBroker(c *cluster, random *rand.Rand) {
	path := pick(random, c.outsideLanes()).path
	pick(random, []func(){path.Cut, path.Refuse, path.Blackhole})()
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	// What was under way when the network failed is lost, or comes late.
	if random.IntN(2) == 0 {
		path.Cut()
	}
	path.Restore(c.t)
}

func terminateBackend(c *cluster, random *rand.Rand) {
	c.postgres.Execute(c.t, `SELECT pg_terminate_backend(l.pid) FROM pg_locks l JOIN live_workers w ON l.objid = w.id
		WHERE l.locktype = 'advisory' AND l.classid = 1937072748 AND w.name = $1`, pick(random, c.workers).Name)
}

func restartPostgres(c *cluster, random *rand.Rand) {
	c.postgres.Stop(c.t)
	time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	c.postgres.Start(c.t)
}

func promoteStandby(c *cluster, _ *rand.Rand) {
	standby := c.postgres.Standby(c.t)
	c.postgres.Crash()
	standby.Promote(c.t)
	c.postgres = standby
	// It may have inherited the wait for a standby of its own.
	c.postgres.Execute(c.t, "ALTER SYSTEM RESET synchronous_standby_names")
	c.postgres.Execute(c.t, "SELECT pg_reload_conf()")
	c.apiPath.Retarget(standby.Addr)
	for _, w := range c.workers {
		w.path.Retarget(standby.Addr)
	}
}

func restartBroker(c *cluster, random *rand.Rand) {
	pick(random, c.outsideLanes()).Broker.Restart(c.t)
}

func missNotifications(c *cluster, random *rand.Rand) {
	const rename = `DO $$ BEGIN EXECUTE replace(pg_get_functiondef('want_claims'::regproc), 'NOTIFY %s', 'NOTIFY %s'); END $$`
	c.postgres.Execute(c.t, fmt.Sprintf(rename, "subfleet", "nobody"))
	id := pick(random, c.lanes).Name
	c.order("stop", id)
	c.client.AwaitPhase(id, "stopped")
	c.order("start", id)
	c.client.AwaitPhase(id, "running")
	c.postgres.Execute(c.t, fmt.Sprintf(rename, "nobody", "subfleet"))
}

func failHandler(c *cluster, random *rand.Rand) {
	lane := pick(random, c.lanes)
	lane.ledger.Answer(func(traffic.Note) int { return http.StatusServiceUnavailable })
	c.client.Await(lane.Name, "a state that names the cause", func(state fleet.State) bool {
		return (state.Phase == "retrying" || state.Phase == "stalled") && state.Reason == "the handler is unavailable: HTTP 503"
	})
	lane.ledger.Answer(unreliably)
}

// unreliably keeps calls in flight and messages in retry, so that every fault
// finds some finished behind others that are not.
func unreliably(traffic.Note) int {
	time.Sleep(rand.N(10 * time.Millisecond))
	if rand.N(50) == 0 {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

func killAPI(c *cluster, random *rand.Rand) {
	api := pick(random, c.apis)
	api.Kill()
	c.client.AwaitPhase(c.lanes[0].Name, "running")
	api.Process.Start(c.t)
}
