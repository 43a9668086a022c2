package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/internal/wait"
	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// A message adds to its key's counter, so a repeat or a loss would stay for good.
// While a key is in shut, its messages fail, and are parked.
const countersSchema = `
CREATE TABLE counters (stream text, key int, n bigint, PRIMARY KEY (stream, key));
CREATE TABLE shut (key int);
CREATE TABLE copies (stream text, sequence bigint);
CREATE PROCEDURE add(text, int) LANGUAGE plpgsql AS $$
BEGIN
    IF $2 IN (TABLE shut) THEN RAISE 'shut'; END IF;
    INSERT INTO counters VALUES ($1, $2, 1) ON CONFLICT (stream, key) DO UPDATE SET n = counters.n + 1;
    -- This keeps transactions in flight, so that every fault finds some.
    PERFORM pg_sleep(0.002);
END $$`

// counting is a fleet whose subscribers have exactlyOnce. Each stream has one that
// counts with the SQL handler, and one that inserts with the table handler.
type counting struct {
	t       *testing.T
	target  *postgrestest.Database
	path    *servers.Proxy
	client  fleet.Client
	workers []*fleet.Worker
	streams []*traffic.Stream
	// configs are by the subscriber's id.
	configs map[string]fleet.Object
}

var counterFaults = []struct {
	name   string
	inject func(*counting, *rand.Rand)
}{
	{"kill -9 a worker", func(c *counting, random *rand.Rand) {
		w := pick(random, c.workers)
		w.Kill()
		w.Start(c.t)
	}},
	{"freeze a worker until others have taken over", func(c *counting, random *rand.Rand) {
		w := pick(random, c.workers)
		w.Freeze()
		time.Sleep(5 * time.Second)
		w.Thaw()
	}},
	{"lose the replies to commits", func(c *counting, random *rand.Rand) {
		for range 10 {
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			c.path.Cut()
		}
	}},
	{"park a key, and kill a worker", func(c *counting, random *rand.Rand) {
		c.target.Run("INSERT INTO shut VALUES (0)")
		c.awaitParked()
		w := pick(random, c.workers)
		w.Kill()
		c.target.Run("DELETE FROM shut")
		w.Start(c.t)
	}},
	{"rebalance Kafka's partitions", func(c *counting, random *rand.Rand) {
		id := c.streams[0].Name + "-sql"
		c.client.Do("PUT subscribers/"+id+"?restart=true", fleet.Object{"id": id, "replicas": 2 + random.IntN(2), "config": c.configs[id]})
		pick(random, c.workers).Restart(c.t)
	}},
}

func (c *counting) awaitParked() {
	c.client.Await(c.streams[0].Name+"-sql", "parked messages", func(s fleet.State) bool { return s.Parked > 0 })
}

func TestACounterIsExactThroughFaults(t *testing.T) {
	t.Parallel()
	count, seed := max(len(counterFaults), setting(t, "SUBFLEET_CHAOS_FAULTS", 0)/5), setting(t, "SUBFLEET_CHAOS_SEED", 1)
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	database := servers.Database(t)
	c := &counting{t: t, target: postgrestest.New(t, countersSchema), client: fleet.StartAPI(t, database).Client, configs: map[string]fleet.Object{}}
	c.path = servers.NewProxy(t, c.target.URL)
	suspectNobody(t, database)
	c.workers = startWorkersWithPool(t, database, c.path.URL)
	for _, factory := range []string{"kafka", "jetstream", "redis-streams"} {
		c.subscribe(traffic.NewStream(t, factory, traffic.Broker(t, factory, false)))
	}
	c.subscribe(traffic.NewBusStream(t, database))

	var sent atomic.Int64
	var sending sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer sending.Wait()
	defer stop()
	sending.Go(func() {
		for wait.Sleep(ctx, 50*time.Millisecond) {
			c.send(int(sent.Load()), 5)
			sent.Add(5)
		}
	})
	for i := range count {
		c.awaitAtLeast(sent.Load() + 1)
		fault := counterFaults[i%len(counterFaults)]
		t.Logf("seed %d, fault %d: %s", seed, i+1, fault.name)
		fault.inject(c, random)
	}
	stop()
	sending.Wait()

	c.awaitAtLeast(sent.Load())
	for id := range c.configs {
		state := c.client.Await(id, "no lag", func(s fleet.State) bool { return s.Lag != nil && *s.Lag == 0 })
		assert.Zero(t, state.DeadLetters, id)
	}
	for _, stream := range c.streams {
		assert.Equal(t, fmt.Sprint(sent.Load(), sent.Load(), sent.Load()), c.target.Text(fmt.Sprintf(`SELECT concat_ws(' ',
			(SELECT sum(n) FROM counters WHERE stream = '%s'), count(*), count(DISTINCT sequence)) FROM copies WHERE stream = '%[1]s'`, stream.Name)),
			"the counters, the rows and the different rows of %s", stream.Factory.ID)
	}
	t.Logf("%d messages on each of %d brokers took effect once through %d faults", sent.Load(), len(c.streams), count)
}

func (c *counting) subscribe(stream *traffic.Stream) {
	c.streams = append(c.streams, stream)
	for kind, settings := range map[string]fleet.Object{
		"sql":   {"statement": "CALL add($1, $2)", "params": []string{"topic", "json.key"}},
		"table": {"name": "copies", "columns": fleet.Object{"stream": "topic"}, "onUnknownField": "ignore"},
	} {
		settings["pool"], settings["exactlyOnce"] = postgrestest.PoolName, true
		id, config := stream.Name+"-"+kind, stream.Config("", fleet.Object{"retry": fleet.Object{"onExhausted": "block", "backoff": "1s", "maxBackoff": "4s"}})
		config["handler"], c.configs[id] = fleet.Object{kind: settings}, config
		c.client.Create(id, config)
		c.client.AwaitPhase(id, "running")
	}
}

func (c *counting) send(first, count int) {
	messages := make([]message.Message, count)
	for i := range messages {
		n := first + i
		messages[i].Body = fmt.Appendf(nil, `{"key": %d, "sequence": %d}`, n%keys, n)
	}
	for _, stream := range c.streams {
		for i := range messages {
			if messages[i].Key = nil; stream.Factory.Capabilities.Keys {
				messages[i].Key = fmt.Append(nil, (first+i)%keys)
			}
		}
		assert.NoError(c.t, stream.Publish(context.Background(), messages...))
	}
}

func (c *counting) awaitAtLeast(n int64) {
	query := fmt.Sprintf(`SELECT count(*) FROM (SELECT FROM counters GROUP BY stream HAVING sum(n) >= %d
		UNION ALL SELECT FROM copies GROUP BY stream HAVING count(*) >= %[1]d) reached`, n)
	fleet.Eventually(c.t, fmt.Sprint(n, " messages of each stream"), func() bool {
		time.Sleep(50 * time.Millisecond)
		return c.target.Text(query) == fmt.Sprint(len(c.configs))
	})
}
