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
	inject func(*deployment, *rand.Rand)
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
	{"add and remove replicas", 6, scaleAndKill},
	{"kill -9 an API node", 2, killAPI},
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// briefOrLong pauses for less than a lease lasts, or for more.
func briefOrLong(random *rand.Rand) {
	time.Sleep(time.Duration(pick(random, []int{300, 1500, 3300, 5500})) * time.Millisecond)
}

func killWorker(d *deployment, random *rand.Rand) {
	w := pick(random, d.workers)
	w.Kill()
	time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
	w.Start(d.t)
}

func freezeWorker(d *deployment, random *rand.Rand) {
	w := pick(random, d.workers)
	w.Freeze()
	briefOrLong(random)
	w.Thaw()
}

func restartWorker(d *deployment, random *rand.Rand) { d.restart(pick(random, d.workers)) }

func (d *deployment) restart(w *worker) {
	w.Signal(syscall.SIGTERM)
	require.NoError(d.t, w.Wait(d.t), "the worker did not exit cleanly")
	w.Start(d.t)
}

func cutOffPostgres(d *deployment, random *rand.Rand) {
	w := pick(random, d.workers)
	w.path.Blackhole()
	briefOrLong(random)
	w.path.Restore(d.t)
}

func cutOffBroker(d *deployment, random *rand.Rand) {
	path := pick(random, d.outsideLanes()).path
	pick(random, []func(){path.Cut, path.Refuse, path.Blackhole})()
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	// What was under way when the network failed is lost, or comes late.
	if random.IntN(2) == 0 {
		path.Cut()
	}
	path.Restore(d.t)
}

func terminateBackend(d *deployment, random *rand.Rand) {
	d.postgres.Execute(d.t, `SELECT pg_terminate_backend(l.pid) FROM pg_locks l JOIN live_workers w ON l.objid = w.id
		WHERE l.locktype = 'advisory' AND l.classid = 1937072748 AND w.name = $1`, pick(random, d.workers).Name)
}

func restartPostgres(d *deployment, random *rand.Rand) {
	d.postgres.Stop(d.t)
	time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	d.postgres.Start(d.t)
}

func promoteStandby(d *deployment, _ *rand.Rand) {
	standby := d.postgres.Standby(d.t)
	d.postgres.Crash()
	standby.Promote(d.t)
	d.postgres = standby
	// It may have inherited the wait for a standby of its own.
	d.postgres.Execute(d.t, "ALTER SYSTEM RESET synchronous_standby_names")
	d.postgres.Execute(d.t, "SELECT pg_reload_conf()")
	d.apiPath.Retarget(standby.Addr)
	for _, w := range d.workers {
		w.path.Retarget(standby.Addr)
	}
}

func restartBroker(d *deployment, random *rand.Rand) {
	broker := pick(random, d.outsideLanes()).Broker
	for _, l := range d.shared {
		if l.Factory.ID == "mqtt5" && l.Broker.Addr == broker.Addr {
			// Mosquitto forgets shared subscriptions as it restarts, and discards what is
			// published before they are made again. The driver's tests check the gap.
			l.stopSending()
			defer d.resubscribeAndSend(l)
		}
	}
	broker.Restart(d.t)
}

func missNotifications(d *deployment, random *rand.Rand) {
	const rename = `DO $$ BEGIN EXECUTE replace(pg_get_functiondef('want_claims'::regproc), 'NOTIFY %s', 'NOTIFY %s'); END $$`
	d.postgres.Execute(d.t, fmt.Sprintf(rename, "subfleet", "nobody"))
	id := pick(random, d.lanes).Name
	d.order("stop", id)
	d.client.AwaitPhase(id, "stopped")
	d.order("start", id)
	d.client.AwaitPhase(id, "running")
	d.postgres.Execute(d.t, fmt.Sprintf(rename, "nobody", "subfleet"))
}

func failHandler(d *deployment, random *rand.Rand) {
	lane := pick(random, d.lanes)
	lane.ledger.Answer(func(traffic.Note) int { return http.StatusServiceUnavailable })
	d.client.Await(lane.Name, "a state that names the cause", func(state fleet.State) bool {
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

func killAPI(d *deployment, random *rand.Rand) {
	api := pick(random, d.apis)
	api.Kill()
	d.client.AwaitPhase(d.lanes[0].Name, "running")
	api.Process.Start(d.t)
}
