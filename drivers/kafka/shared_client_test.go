package kafka

import (
	"context"
	"maps"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/drivers/drivertest"
	"subfleet/internal/egress"
)

// usage notes which connections are written to. The client closes the others within a minute.
type usage struct{ written sync.Map }

type usedConn struct {
	net.Conn
	usage *usage
}

func (c *usedConn) Write(data []byte) (int, error) {
	c.usage.written.Store(c, true)
	return c.Conn.Write(data)
}

func (u *usage) watch(dial egress.Dial) egress.Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &usedConn{conn, u}, nil
	}
}

func (u *usage) count() int { return len(maps.Collect(u.written.Range)) }

func TestReplicasKeepOnlyConnectionsThatCannotBeShared(t *testing.T) {
	const subscribers, brokers = 5, 3
	s, fake := fakeScene(t)
	s.SubscribeTopic["metadataRefresh"] = "100ms"
	var used usage
	w := s.Worker()
	w.Subscription.Dial = used.watch(w.Subscription.Dial)
	var readers []*drivertest.Reader
	for i := range subscribers {
		w.Subscription.Subscriber = s.Name + strconv.Itoa(i)
		readers = append(readers, w.Subscribe())
	}

	// Each fetches from one leader, and beats at its coordinator. The shared client asks each broker, and its seed.
	const own, shared = 2 * subscribers, brokers + 1
	s.Eventually(func(t *assert.CollectT) {
		used.written.Clear()
		for _, r := range readers {
			r.ExpectLag(0)
		}
		time.Sleep(1200 * time.Millisecond)
		assert.Greater(t, used.count(), own)
		assert.LessOrEqual(t, used.count(), own+shared)
	})

	// The subscriber that opened the shared client leaves it to the others.
	readers[0].Close(drivers.Leaving)
	fake.ShufflePartitionLeaders()
	readers[1].ExpectLag(0)
}

func TestOnlyEqualConnectionsShareAClient(t *testing.T) {
	key := func(settings object, rules, clusterID string) drivers.PoolKey {
		var c connection
		require.NoError(t, drivertest.Decode(settings, &c))
		return c.poolKey(drivers.Env{DialRules: rules}, clusterID)
	}
	grant := func(name string, value any) object {
		source := object{"tokenUrl": "https://login/token", "clientId": "app"}
		source[name] = value
		return object{"oauth": source}
	}
	seen := map[drivers.PoolKey]bool{key(object{}, "team", "a"): true, key(object{}, "", "b"): true}
	for _, settings := range []object{
		{}, {"clientId": "other"}, {"username": "u", "password": "1"}, {"username": "u", "password": "2"},
		{"username": "u", "password": "1", "saslMechanism": "SCRAM-SHA-256"},
		{"oauth": object{"token": "1"}}, {"oauth": object{"token": "2"}},
		grant("clientId", "app"), grant("clientId", "other"), grant("tokenUrl", "https://login/other"), grant("clientSecret", "1"),
		grant("scopes", []string{"s"}), grant("params", object{"password": "1"}), grant("extensions", object{"e": "1"}),
		grant("tls", object{"serverName": "n"}),
	} {
		assert.NotContains(t, seen, key(settings, "", "a"), "%v", settings)
		seen[key(settings, "", "a")] = true
		assert.Contains(t, seen, key(settings, "", "a"))
	}
}
