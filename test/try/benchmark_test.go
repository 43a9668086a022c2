package try

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/test/traffic"
	"subfleet/worker"
)

func order(id int) string {
	return fmt.Sprintf(`{"id": %d, "card": "%s"}`, id, strings.Repeat("x", 1000))
}

// measure reports how long a user waits for an answer that has ten results.
func (s *scene) measure(b *testing.B, config, rest string) {
	var took []time.Duration
	for b.Loop() {
		began := time.Now()
		require.Len(b, s.try(config, rest).Results, 10)
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
}

func BenchmarkTry(b *testing.B) {
	s := startScene(b, worker.TryLimits{})
	s.warehouse.Run("CREATE TABLE orders (id int PRIMARY KEY, card text)")
	samples := `"messages": [` + strings.Join(slices.Repeat([]string{`{"body": ` + order(1) + `}`}, 10), ",") + `]`
	for name, handler := range map[string]string{
		"http":  `{"url": "http://127.0.0.1:1", "path": "[json.id]", "body": "{'card': json.card}"}`,
		"sql":   `{"pool": "warehouse", "statement": "INSERT INTO orders VALUES ($1, $2)", "params": ["json.id", "json.card"]}`,
		"table": `{"pool": "warehouse", "name": "orders"}`,
	} {
		b.Run(name, func(b *testing.B) {
			s.measure(b, `{"decoder": {"format": "json"}, "delivery": {"filter": "json.id > 0"}, "handler": {"`+name+`": `+handler+`}}`, samples)
		})
	}
}

func BenchmarkPeek(b *testing.B) {
	s := startScene(b, worker.TryLimits{})
	for _, factory := range []string{"kafka", "jetstream", "stan", "redis-streams"} {
		stream := traffic.NewStream(b, factory, traffic.Broker(b, factory, false))
		messages := make([]message.Message, 1000)
		for i := range messages {
			messages[i].Body = []byte(order(i))
			if stream.Factory.Capabilities.Keys {
				messages[i].Key = fmt.Append(nil, i)
			}
		}
		require.NoError(b, stream.Publish(b.Context(), messages...))
		for _, position := range []string{"", "latest"} {
			b.Run(factory+"/"+position, func(b *testing.B) {
				s.measure(b, brokerOnly(b, stream, stream.URL), `"peek": {"position": "`+position+`"}`)
			})
		}
	}
}
