package redis

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/test/servers"
)

var setups = map[string]func(servers.T) *servers.Cluster{"sentinel": servers.NewRedisSentinel, "cluster": servers.NewRedisCluster}

func clusterScene(t *testing.T, factory drivers.Factory, cluster *servers.Cluster) *drivertest.Scene {
	s := harness(factory, cluster.Nodes[0]).Scene(t, drivertest.Plain)
	s.Broker.Connection["urls"] = cluster.URLs
	maps.Copy(s.Broker.Connection, cluster.Settings)
	return s
}

func TestAFrozenMasterIsLeftWhenItIsReplaced(t *testing.T) {
	t.Parallel()
	for name, start := range setups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := start(t)
			s := clusterScene(t, Streams, cluster)
			w := s.Worker()
			w.Subscription.Window = 4
			r := w.Subscribe()
			s.Send(0, 100)
			first := r.Expect(0, 1)[0]

			// The inbox is full, so no command is under way that could time out.
			cluster.Leaders(t, s.Name)[0].Freeze()
			inbox := r.Consumer.(*consumer).Inbox
			s.Eventually(func(t *assert.CollectT) { assert.ErrorContains(t, inbox.Err(), "is no longer a master") })
			requireCode(t, codeLost, r.Failure())
			r.Abandon()

			assert.Equal(t, first.ID, w.Resubscribe().Expect(0, 100)[0].ID)
			assert.Empty(t, w.Gaps())
		})
	}
}

func TestPublishingWaitsForAReplicaThatIsUp(t *testing.T) {
	t.Parallel()
	cluster := servers.NewRedisSentinel(t)
	s := clusterScene(t, Streams, cluster)
	s.Send(0, 1)
	for _, replica := range cluster.Nodes[1:] {
		replica.Freeze()
	}
	// The entry is confirmed only once the sentinels have given the replicas up.
	s.Send(1, 2)
	var flags string
	for _, url := range cluster.URLs {
		sentinel := &servers.Broker{Addr: url[len("redis://"):], Username: servers.Username, Password: servers.Password}
		flags += cliOn(t, sentinel, "sentinel", "replicas", servers.RedisMasterName)
	}
	assert.Contains(t, flags, "s_down")
}

func TestSlotsAreThoseOfRedis(t *testing.T) {
	t.Parallel()
	server := servers.NewRedis(t, "cluster-enabled yes", "cluster-port "+strconv.Itoa(servers.FreePort(t)))
	options := clientOptions(drivers.Env{Dial: new(net.Dialer).DialContext}, drivers.Endpoint{Address: server.Addr, Username: servers.Username, Password: servers.Password})
	node := newNode(options, newMastership())
	defer node.close()
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		key := make([]byte, random.IntN(10))
		for i := range key {
			key[i] = "{}{}ab\x00\xff"[random.IntN(8)]
		}
		slot, err := node.ClusterKeySlot(t.Context(), string(key)).Result()
		require.NoError(t, err)
		require.EqualValues(t, slot, slotOf(string(key)), "%q", key)
	}
}

type panickingEvents struct{ drivers.Events }

func (panickingEvents) Gap(int64, string) { panic("a bug") }

func TestAPanicInAReaderEndsOnlyItsSubscription(t *testing.T) {
	s := scene(t, Streams)
	s.Subscribe().Close(drivers.Leaving)
	s.Send(0, 10)
	cli(t, "xtrim", s.Name, "maxlen", "5")
	w := s.Worker()
	w.Subscription.Events = panickingEvents{}
	require.ErrorIs(t, w.Subscribe().Failure(), drivers.ErrPanic)
}

func TestAPanicInTheWatchEndsItsConnections(t *testing.T) {
	s := scene(t, Streams)
	bug := make(chan struct{})
	watch := newFailoverWatch(s.Worker().Subscription.Env, make([]drivers.Endpoint, 1), func(context.Context, *redis.Client) (layout, error) {
		select {
		case <-bug:
			panic("a bug")
		default:
			return oneMaster("master:6379", false), nil
		}
	})
	defer watch.Close()
	seen, err := watch.look(t.Context())
	require.NoError(t, err)
	close(bug)
	select {
	case <-seen.masters["master:6379"].ctx.Done():
		assert.True(t, watch.Broken())
	case <-time.After(drivertest.Patience):
		t.Fatal("the connections go on unwatched")
	}
}

func TestALookEndsWithItsContextThoughAWitnessIsFrozen(t *testing.T) {
	type looking struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), looking{}, true))
	defer cancel()
	thawed := make(chan struct{})
	env := drivers.Env{Log: slog.New(slog.DiscardHandler)}
	watch := newFailoverWatch(env, make([]drivers.Endpoint, 1), func(ctx context.Context, _ *redis.Client) (layout, error) {
		if ctx.Value(looking{}) != nil {
			cancel()
			// Like the library, it goes on waiting for the reply.
			select {
			case <-thawed:
			case <-time.After(commandTimeout):
			}
		}
		return nil, os.ErrDeadlineExceeded
	})
	defer watch.Close()
	defer close(thawed)
	_, err := watch.look(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}
