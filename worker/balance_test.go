package worker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/internal/destinations"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
	"subfleet/worker"
	"subfleet/worker/placement"
)

func labelled(labels spec.Labels) func(*worker.Options) {
	return func(options *worker.Options) { options.Labels = labels }
}

func (s *scene) ruled(allow, deny []string) func(*worker.Options) {
	rules, err := destinations.New(allow, deny)
	require.NoError(s.t, err)
	return func(options *worker.Options) {
		options.AllowDestinations, options.DenyDestinations, options.Dial = allow, deny, rules.Dial
	}
}

func (s *scene) awaitUnsuited(reason string) {
	s.t.Helper()
	s.await("the reason "+reason, func(state wire.State) bool {
		return state.ReasonCode == wire.ReasonNoSuitableWorker && strings.Contains(state.Reason, reason)
	})
}

func TestBusySubscribersOnOneWorkerPartAndThenStay(t *testing.T) {
	s := newScene(t)
	s.addWorker("first", hurried)
	s.addWorker("second", hurried)
	ledgers, streams := map[string]*traffic.Ledger{}, map[string]*traffic.Stream{}
	for range 4 {
		stream, ledger := traffic.NewStream(t, "jetstream", s.stream.Broker), traffic.NewLedger(t, 4)
		ledgers[stream.Name], streams[stream.Name] = ledger, stream
		s.create(fleet.Object{"id": stream.Name, "config": stream.Config(ledger.URL, nil)})
		s.awaitReplicas(len(streams))
	}
	// A worker that is slow to take its share is handed it later.
	fleet.Eventually(t, "two subscribers on each worker", func() bool {
		return s.count("SELECT count(*) FROM (SELECT FROM claims WHERE phase = 'running' GROUP BY worker_id HAVING count(*) = 2) even") == 2
	})
	var busy []string
	require.NoError(t, s.pool.QueryRow(t.Context(), "SELECT array_agg(subscriber_id) FROM claims GROUP BY worker_id LIMIT 1").Scan(&busy))
	require.Len(t, busy, 2)
	var stops []func()
	for _, id := range busy {
		stops = append(stops, ledgers[id].SendSteadily(streams[id], 150))
	}
	busyClaims := "claims WHERE subscriber_id IN ('" + strings.Join(busy, "', '") + "')"
	// A slow machine sends less than it is asked to.
	fleet.Eventually(t, "one busy subscriber on each worker", func() bool {
		return s.count(fmt.Sprintf("SELECT count(DISTINCT worker_id) FROM %s AND phase = 'running' AND weight > %d", busyClaims, 4*placement.QuietWeight)) == 2
	})
	busyEpochs := "SELECT sum(epoch)::integer FROM " + busyClaims
	epochs := s.count(busyEpochs)
	time.Sleep(3 * time.Second)
	assert.Equal(t, epochs, s.count(busyEpochs), "steady traffic moved a busy subscriber")
	assert.Equal(t, 2, s.count(fmt.Sprint("SELECT count(*) FROM claims WHERE weight = ", placement.QuietWeight)))
	for i, id := range busy {
		stops[i]()
		assert.Zero(t, ledgers[id].AwaitAll().Repeated)
	}
}

func TestABusyReplicaThatHasJustComeIsNotPassedOn(t *testing.T) {
	s := newScene(t)
	for _, id := range []string{"a", "b"} {
		s.create(fleet.Object{"id": id, "config": s.stream.Config(s.URL, nil)})
	}
	require.Equal(t, 2, s.count("WITH busy AS (UPDATE claims SET weight = 1000 RETURNING 1) SELECT count(*) FROM busy"))
	s.addWorker("first", func(options *worker.Options) { options.LoadWindow = time.Hour })
	s.awaitReplicas(2)
	s.addWorker("second")
	time.Sleep(3 * time.Second)
	assert.Equal(t, 1, s.count("SELECT max(epoch)::integer FROM claims"))
}

func TestASubscriberRunsOnlyWhereItsOwnAndItsNamespacesLabelsAre(t *testing.T) {
	s := newScene(t)
	putNamespace := func(zone string) {
		document := fleet.Object{"allow": fleet.Object{"destinations": []string{"127.0.0.1"}}, "workerSelector": fleet.Object{"zone": zone}}
		_, err := s.catalog.PutNamespace(t.Context(), "test", "blue", s.encode(document), nil)
		require.NoError(t, err)
	}
	putNamespace("a")
	s.addWorker("plain")
	document := fleet.Object{"id": "orders", "workerSelector": fleet.Object{"disk": "fast"}, "config": s.stream.Config(s.URL, nil)}
	_, err := s.catalog.CreateSubscriber(auth.WithCaller(t.Context(), auth.Caller{Namespace: "blue"}), "test", s.encode(document))
	require.NoError(t, err)
	s.awaitUnsuited("none has label:disk=fast, namespaceLabel:zone=a")
	s.addWorker("b", labelled(spec.Labels{"disk": "fast", "zone": "b"}))
	s.awaitUnsuited("none has namespaceLabel:zone=a")
	s.addWorker("slow", labelled(spec.Labels{"zone": "a"}))
	s.awaitUnsuited("none has all of label:disk=fast, namespaceLabel:zone=a")
	s.addWorker("a", labelled(spec.Labels{"disk": "fast", "zone": "a"}))
	s.awaitOwner("a")
	putNamespace("b")
	s.awaitOwner("b")
	assert.Zero(t, s.count("SELECT count(*) FROM state_history WHERE worker = 'plain'"))

	_, err = s.catalog.PutNamespace(t.Context(), "test", "blue", []byte(`{"workerSelector": {"disk": "slow"}}`), nil)
	require.NoError(t, err)
	s.awaitUnsuited("its own label:disk=fast contradicts namespaceLabel:disk=slow")
}

func TestAWorkerDoesNotClaimWhatItsRulesForbid(t *testing.T) {
	s := newScene(t)
	s.URL = strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
	stopDenying := s.addWorker("denies", s.ruled(nil, []string{"localhost"}))
	s.subscribe()
	s.awaitUnsuited("localhost, the host of handler.http.url, is refused by --deny-destination localhost")
	stopDenying()
	s.addWorker("elsewhere", s.ruled([]string{"10.0.0.0/8"}, nil))
	s.awaitUnsuited("127.0.0.1, the host of brokerConfig.brokerConnection.urls, is in no --allow-destination")
	s.addWorker("suits", s.ruled([]string{"127.0.0.0/8"}, nil))
	s.awaitOwner("suits")

	// The idle worker must not tempt the other to hand anything over.
	s.create(fleet.Object{"id": "second", "config": s.stream.Config(s.URL, nil)})
	s.awaitReplicas(2)
	time.Sleep(1500 * time.Millisecond)
	assert.Equal(t, 2, s.count("SELECT sum(epoch)::integer FROM claims"))

	// A test of the connection that falls to the wrong worker goes on to the right one.
	s.count(`INSERT INTO tasks (kind, subscriber_id, config, needs, worker_id)
		SELECT 'probe', s.id, config, needs, w.id FROM subscribers s, workers w WHERE s.id = 'second' AND w.name = 'elsewhere' RETURNING 1`)
	fleet.Eventually(t, "the test's result", func() bool { return s.count("SELECT count(result) FROM tasks") == 1 })
	assert.Equal(t, 1, s.count("SELECT count(*) FROM tasks WHERE result ->> 'position' <> ''"))

	// The previous release searches a worker's abilities as an ascending list.
	var abilities, needs []string
	require.NoError(t, s.pool.QueryRow(t.Context(), "SELECT abilities, needs FROM workers, subscribers WHERE name = 'elsewhere' LIMIT 1").Scan(&abilities, &needs))
	assert.False(t, placement.Meets(abilities, needs), "its workers would hand this one what it refuses")
	assert.True(t, placement.Meets(slices.Sorted(slices.Values(abilities)), needs))
}
