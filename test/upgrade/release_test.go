package upgrade

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// What needs the release's own binary is run by hand, and so is a benchmark:
//
//	go test ./test/upgrade -run '^$' -bench MixedFleet -benchtime 1x -release PATH
var release = flag.String("release", "", "the path of the released binary")

func runRelease(b *testing.B, ready, command, database string, flags ...string) (url string, process *servers.Process) {
	require.NotEmpty(b, *release, "give -release PATH")
	address := fmt.Sprintf("127.0.0.1:%d", servers.FreePort(b))
	return "http://" + address, servers.Run(b, servers.Command{
		Path: *release, Args: append([]string{command, "--database-url", database, "--listen", address}, flags...),
		Env: []string{"SUBFLEET_ENCRYPTION_KEY=" + fleet.EncryptionKey}, Ready: ready,
	})
}

// BenchmarkMixedFleet has a worker of the release and a new one take turns on
// the migrated database.
func BenchmarkMixedFleet(b *testing.B) {
	database, hook := migratedDatabase(b), newHook(b, true)
	api := fleet.StartAPI(b, database).Client
	runRelease(b, "worker is ready", "worker", database, "--name", "old", "--secrets-dir", hook.secretsDir)
	fleet.StartWorker(b, database, "new", "--secrets-dir", hook.secretsDir)
	api.Create("novel", fleet.Object{
		"factory": fleet.Object{"id": "bus"}, "subscribeTopic": fleet.Object{"topics": []string{"novel"}},
		"handler": fleet.Object{"log": fleet.Object{}}, "keyDecoder": fleet.Object{"format": "json"},
	})
	api.Do("PUT namespaces/team", `{"allow": {"busTopics": ["*"]}}`)
	api.Do("POST namespaces/team/import", `subscribers: [{id: plain, config: {factory: {id: bus}, subscribeTopic: {topics: [t]}, handler: {log: {}}}}]`)
	api.Start("orders")
	for turn, names := range [][2]string{{"old", "new"}, {"new", "old"}, {"old", "new"}} {
		runs, rests := names[0], names[1]
		api.Do("POST workers/"+runs+"/undrain", nil)
		api.Do("POST workers/"+rests+"/drain", nil)
		before := api.Await("orders", "the worker "+runs, func(s fleet.State) bool {
			return s.Phase == "running" && slices.Equal(s.Workers, []string{runs})
		})
		body := fmt.Sprint("turn ", turn)
		api.Do("POST bus/topics/orders/messages", body)
		api.Do("POST bus/topics/orders/messages", "bad")
		hook.await(body)
		api.Await("orders", "a dead letter", func(s fleet.State) bool { return s.DeadLetters > before.DeadLetters })
		assert.NotContains(b, api.State("novel").Workers, "old", "it would not honour keyDecoder")
		assert.NotContains(b, string(api.Do("GET namespaces/team/subscribers/plain", nil)), `"old"`, "it would not keep to the namespace")
		if runs == "new" {
			api.AwaitPhase("novel", "running")
		}
	}
	assert.ElementsMatch(b, []string{"waiting 1", "waiting 2", redrivenBody, "turn 0", "turn 1", "turn 2"}, hook.await(redrivenBody))
}

// BenchmarkFill has the release fill a database, and rewrites testdata with its
// dump, its export and its answers.
func BenchmarkFill(b *testing.B) {
	database, hook, kafka := servers.EmptyDatabase(b), newHook(b, false), servers.Kafka(b).OpenAddr
	url, node := runRelease(b, "API is listening", "api", database, "--no-auth", "--shutdown-delay", "0s")
	_, worker := runRelease(b, "worker is ready", "worker", database, "--name", "worker-1", "--secrets-dir", hook.secretsDir)
	api := fleet.NewClient(b, url)

	produceReadings(b, kafka)
	api.Do("POST import?set=shop", read(b, "fleet.yaml"))
	api.Do("POST configurations", fleet.Object{
		"id": "kafka", "factory": fleet.Object{"id": "kafka"}, "brokerConnection": fleet.Object{"urls": []string{"kafka://" + kafka}},
	})
	api.Create("readings", fleet.Object{
		"$ref": []string{"/configurations/kafka"}, "subscribeTopic": fleet.Object{"topics": []string{"readings"}},
		"handler": fleet.Object{"window": fleet.Object{"size": "1m"}}, "delivery": fleet.Object{"ordering": "strict"},
	})
	for _, body := range []string{"good", redrivenBody, "bad \x00\xff"} {
		api.Do("POST bus/topics/orders/messages?key=k&tag.tenant=a", body)
	}
	api.Do("POST bus/topics/returns/messages", "bad return")
	for id, want := range map[string][2]int64{"orders": {1, 2}, "returns": {0, 1}, "readings": {3, 0}} {
		api.Await(id, "its messages", func(s fleet.State) bool { return want == [2]int64{s.Delivered, s.DeadLetters} })
		api.Stop(id)
	}
	api.Do("DELETE subscribers/returns", nil)
	api.Do("POST bus/topics/orders/messages", "waiting 1")
	api.Do("POST bus/topics/orders/messages", "waiting 2")
	api.Do("POST subscribers/orders/dead-letters/redrive", `{"filter": {"text": "bad 1"}}`)
	api.Do("POST subscribers/readings/seek", `{"position": "earliest"}`)
	api.Do("POST workers/worker-1/drain", nil)
	worker.Stop(b)
	fleet.Eventually(b, "the worker to be gone", func() bool {
		return fleet.Get[[]struct{ Status string }](api, "workers")[0].Status == "offline"
	})

	period := "?since=" + time.Now().UTC().Add(-time.Hour).Format(time.RFC3339) + "&until=" + time.Now().UTC().Add(time.Hour).Format(time.RFC3339)
	answers := map[string]json.RawMessage{}
	for _, path := range []string{
		"configurations", "subscribers", "subscribers?resolved=false", "subscribers/orders/origins", "subscribers/orders/history" + period,
		"subscribers/orders/dead-letters", "subscribers/returns/dead-letters", "subscribers/orders/redrives", "workers", "audit",
		"bus/topics", "bus/clients", "bus/queues", "bus/clients/billing/messages",
	} {
		answers[path] = api.Do("GET "+path, nil)
	}
	encoded, err := json.MarshalIndent(answers, "", " ")
	require.NoError(b, err)
	export := api.Do("GET export", nil)
	node.Stop(b)
	dump, err := exec.CommandContext(b.Context(), servers.PostgresProgram(b, "pg_dump"), "--inserts", "--no-owner", "--no-privileges", database).Output()
	require.NoError(b, err)
	// Only psql knows these commands.
	dump = regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`).ReplaceAll(dump, nil)
	for name, content := range map[string][]byte{"answers.json": append(encoded, '\n'), "export.yaml": export, "dump.sql": dump} {
		require.NoError(b, os.WriteFile("testdata/"+name, content, 0o600))
	}
}

func produceReadings(b *testing.B, kafka string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka), kgo.DefaultProduceTopic("readings"))
	require.NoError(b, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(b.Context(), 1, 1, nil, "readings")
	require.NoError(b, err)
	at := time.Now()
	for _, value := range []string{`{"v": 0.1}`, `{"v": 0.2}`, `{"v": 9007199254740993}`} {
		require.NoError(b, client.ProduceSync(b.Context(), &kgo.Record{Value: []byte(value), Timestamp: at}).FirstErr())
	}
}
