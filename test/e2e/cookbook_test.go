package e2e

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// runExample imports a file of examples/ as a user would, with the test's own
// addresses and names in place of the example's.
func (s *scene) runExample(name string, secrets map[string]string, replacements ...string) {
	dir := s.t.TempDir()
	writeSecrets(s.t, dir, secrets)
	s.addWorker("--secrets-dir", dir)
	text, err := os.ReadFile("../../examples/" + name)
	require.NoError(s.t, err)
	path := filepath.Join(s.t.TempDir(), "example.yaml")
	replacements = append(replacements, "username: subfleet", "username: "+servers.Username)
	require.NoError(s.t, os.WriteFile(path, []byte(strings.NewReplacer(replacements...).Replace(string(text))), 0o600))
	output, err := exec.CommandContext(s.t.Context(), fleet.Binary(s.t), "import", path, "--server", s.api.URL).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
}

func serveRoutes(t *testing.T, routes map[string]http.HandlerFunc) string {
	mux := http.NewServeMux()
	for pattern, handle := range routes {
		mux.HandleFunc(pattern, handle)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// journal is what a test's server was asked, in order for each subject.
type journal struct {
	mu        sync.Mutex
	bySubject map[string][]string
}

func (j *journal) add(subject, entry string) (earlier []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.bySubject == nil {
		j.bySubject = map[string][]string{}
	}
	earlier = j.bySubject[subject]
	j.bySubject[subject] = append(earlier, entry)
	return earlier
}

func (j *journal) read() map[string][]string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.bySubject)
}

// Debezium's schemas for a table of customers, by their ids in the registry.
var customerSchemas = map[string]string{
	"1": `{"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}`,
	"2": `{"type": "record", "name": "Envelope", "fields": [
		{"name": "after", "type": ["null", {"type": "record", "name": "Value", "fields": [
			{"name": "name", "type": "string"},
			{"name": "credit", "type": {"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2}}]}]},
		{"name": "op", "type": "string"}]}`,
}

// Avro writes a long as a varint, and text as its length and its bytes.
func avroText(dst []byte, text string) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

func customerKey(id int64) []byte { return binary.AppendVarint([]byte{0, 0, 0, 0, 1}, id) }

func customerChange(id int64, name string, cents uint64) message.Message {
	row := avroText(avroText([]byte{0, 0, 0, 0, 2, 2}, name), string(binary.BigEndian.AppendUint64(nil, cents)))
	return message.Message{Key: customerKey(id), Body: avroText(row, "u")}
}

func customerDeletion(id int64) []message.Message {
	return []message.Message{{Key: customerKey(id), Body: avroText([]byte{0, 0, 0, 0, 2, 0}, "d")}, {Key: customerKey(id)}}
}

func TestExampleAChangeStreamDrivesARESTAPI(t *testing.T) {
	s := newScene(t, 0)
	var calls journal
	address := serveRoutes(t, map[string]http.HandlerFunc{
		"GET /schemas/ids/{id}": func(response http.ResponseWriter, request *http.Request) {
			_ = json.NewEncoder(response).Encode(object{"schema": customerSchemas[request.PathValue("id")]})
		},
		"POST /oauth/token": func(response http.ResponseWriter, request *http.Request) {
			id, secret, _ := request.BasicAuth()
			assert.Equal(t, "subfleet s3cret crm", id+" "+secret+" "+request.FormValue("audience"))
			response.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(response, `{"access_token": "granted"}`)
		},
		"/v2/customers/{id}": func(response http.ResponseWriter, request *http.Request) {
			assert.Equal(t, "Bearer granted", request.Header.Get("Authorization"))
			body, _ := io.ReadAll(request.Body)
			if earlier := calls.add(request.PathValue("id"), request.Method+string(body)); request.Method == http.MethodDelete && earlier == nil {
				response.WriteHeader(http.StatusNotFound)
			}
		},
	})
	kafka := s.plan("kafka", 1)
	require.NoError(t, kafka.Publish(t.Context(), slices.Concat([]message.Message{
		customerChange(9007199254740993, "Zoë", 9007199254740993), customerChange(2, "Two", 150), customerChange(2, "Second", 0),
	}, customerDeletion(2), customerDeletion(3))...))
	s.runExample("crm/customers.yaml", map[string]string{"kafka": servers.Password, "crm-client": "s3cret"},
		"kafka://localhost:9092", kafka.Broker.URL, "shop.public.customers", kafka.Name, "http://localhost:8081", address, "https://crm.example.com", address)

	state := s.Await("customers-to-crm", "five calls", func(state fleet.State) bool { return state.Delivered == 5 || state.Failures+state.DeadLetters > 0 })
	assert.Zero(t, state.Failures+state.DeadLetters, "%+v", state)
	assert.Equal(t, map[string][]string{
		"9007199254740993": {`PUT{"name":"Zoë","credit":90071992547409.93}`},
		"2":                {`PUT{"name":"Two","credit":1.50}`, `PUT{"name":"Second","credit":0.00}`, "DELETE"},
		"3":                {"DELETE"},
	}, calls.read())
}

func TestExampleCustomersGetSignedWebhooks(t *testing.T) {
	s := newScene(t, 0)
	secrets := map[string]string{"nats": servers.Password, "acme-webhook": "whsec_YWNtZSBzZWNyZXQ=", "globex-webhook": "whsec_Z2xvYmV4IHNlY3JldA=="}
	var calls journal
	address := serveRoutes(t, map[string]http.HandlerFunc{"POST /{customer}": func(response http.ResponseWriter, request *http.Request) {
		customer := request.PathValue("customer")
		body, _ := io.ReadAll(request.Body)
		receiver, _ := webhooks.NewWebhook(secrets[customer+"-webhook"])
		assert.NoError(t, receiver.Verify(body, request.Header))
		assert.NotContains(t, fmt.Sprint(request.Header), "internal")
		if customer == "globex" {
			response.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		calls.add(customer, string(body))
	}})
	nats := s.plan("jetstream", 1)
	for _, event := range [][2]string{{"globex", "paid"}, {"acme", "paid"}, {"acme", "shipped"}} {
		require.NoError(t, nats.Publish(t.Context(), message.Message{
			Body:    fmt.Appendf(nil, `{"customer": %q, "type": "order.%s", "order": 7, "total": 12.50, "margin": 3}`, event[0], event[1]),
			Headers: []message.Header{{Name: "x-internal-auth", Value: []byte("token")}},
		}))
	}
	s.runExample("webhooks/webhooks.yaml", secrets, "nats://localhost:4222", nats.Broker.URL, "stream: orders", "stream: "+nats.Name, "https://hooks.example.com", address)

	s.Await("webhooks-acme", "its two events", func(state fleet.State) bool { return state.Delivered == 2 })
	assert.Equal(t, map[string][]string{"acme": {
		`{"type":"order.paid","data":{"order":7,"total":12.50}}`, `{"type":"order.shipped","data":{"order":7,"total":12.50}}`,
	}}, calls.read())
	down := s.Await("webhooks-globex", "a failed call", func(state fleet.State) bool { return state.Failures > 0 })
	assert.Zero(t, down.Delivered+down.DeadLetters, "its event waits for it")
}

func TestExampleMQTTReadingsReachKafka(t *testing.T) {
	const readings = 30
	s := newScene(t, 0)
	mqtt, kafka := s.plan("mqtt5", 1), s.plan("kafka", 1)
	s.runExample("mqtt-to-kafka/readings.yaml", map[string]string{"mqtt": servers.Password, "kafka": servers.Password},
		"mqtt://localhost:1883", mqtt.Broker.URL, "kafka://localhost:9092", kafka.Broker.URL, "sensors/", mqtt.Name+"/", "sensor-readings", kafka.Name)
	s.AwaitPhase("readings-to-kafka", "running")
	want, root := map[string][]string{}, mqtt.Name
	for i := range readings {
		device, quantity := fmt.Sprint("d", i%3), []string{"temperature", "humidity"}[i%2]
		mqtt.Stream.Name = root + "/" + device + "/" + quantity
		require.NoError(t, mqtt.Publish(t.Context(), message.Message{Body: []byte(strconv.Itoa(i))}))
		want[device] = append(want[device], fmt.Sprint(quantity, " ", i))
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Broker.Addr), kgo.ConsumeTopics(kafka.Name),
		kgo.SASL(plain.Auth{User: kafka.Broker.Username, Pass: kafka.Broker.Password}.AsMechanism()))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	got, partitions := map[string][]string{}, map[string]int32{}
	for count := 0; count < readings; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			device := string(record.Key)
			quantity := record.Headers[slices.IndexFunc(record.Headers, func(header kgo.RecordHeader) bool { return header.Key == "quantity" })]
			got[device] = append(got[device], string(quantity.Value)+" "+string(record.Value))
			partitions[device] = cmp.Or(partitions[device], 1+record.Partition)
			assert.Equal(t, partitions[device], 1+record.Partition, "a device keeps to one partition")
			count++
		}
	}
	assert.Equal(t, want, got)
}
