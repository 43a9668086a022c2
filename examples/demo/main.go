// Command demo is what `make demo` runs: it starts NATS and subfleet dev,
// creates a subscriber, publishes orders and shows them being handled.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

const subscriber = `{
  "id": "orders",
  "config": {
    "factory": {"id": "jetstream"},
    "brokerConfig": {
      "brokerConnection": {"urls": [%q]},
      "subscribeTopic": {"stream": "ORDERS"}
    },
    "handler": {"http": {"url": %q}},
    "delivery": {"key": "json.customer"}
  }
}`

var orders = []string{
	`{"customer": "a", "order": 1, "item": "tea"}`,
	`{"customer": "b", "order": 2, "item": "coffee"}`,
	`{"customer": "a", "order": 3, "item": "milk"}`,
	`{"customer": "c", "order": 4}`,
	`{"customer": "b", "order": 5, "item": "sugar"}`,
	`{"customer": "c", "order": 6, "item": "cocoa"}`,
}

func main() {
	binary := flag.String("subfleet", "bin/subfleet", "the subfleet binary")
	stay := flag.Bool("stay", false, "keep running until Ctrl-C")
	flag.Parse()
	err := servers.Standalone(func(t servers.T) { demo(t, *binary, *stay) })
	servers.StopShared()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(t servers.T, binary string, stay bool) {
	binary, err := filepath.Abs(binary)
	check(t, err)
	fmt.Println("1. Starting NATS, and subfleet dev with a throwaway database.")
	natsURL, stream := startNATS(t)
	address := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
	dev := servers.Run(t, servers.Command{
		Path: binary, Args: []string{"dev", "--listen", address, "--data-dir", servers.Dir(t, "demo")}, Ready: "subfleet is ready",
	})
	handler := httptest.NewServer(handleOrders())
	t.Cleanup(handler.Close)
	t.Cleanup(func() { dev.Stop(t) })

	client := fleet.NewClient(t, "http://"+address)
	document := fmt.Sprintf(subscriber, natsURL, handler.URL+"/orders")
	fmt.Printf("\n2. Creating a subscriber: POST %s/ambss/v1/subscribers\n%s\n", client.URL, document)
	client.Do("POST subscribers", document)
	client.AwaitPhase("orders", "running")

	fmt.Printf("\n3. Publishing %d orders. The handler prints each call and its answer.\n", len(orders))
	for _, order := range orders {
		_, err := stream.Publish(context.Background(), "orders.new", []byte(order))
		check(t, err)
	}
	state := client.Await("orders", "the handling", func(s fleet.State) bool { return int(s.Delivered+s.DeadLetters) >= len(orders) })

	fmt.Printf(`
4. The subscriber is %[2]s; delivered: %[3]d, dead letters: %[4]d.
   Order 3 waited for the retry of order 1, which has the same customer.

  Console     %[1]s/
  Swagger UI  %[1]s/ambss/swagger-ui/index.html
  NATS        %[5]s

Try next:
  curl %[1]s/ambss/v1/subscribers/orders
  curl %[1]s/ambss/v1/subscribers/orders/dead-letters

`, client.URL, state.Phase, state.Delivered, state.DeadLetters, natsURL)
	if !stay {
		fmt.Println("Stopping, since this is not a terminal. On one, the demo stays up.")
		return
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Ctrl-C stops the demo.")
	<-interrupted.Done()
}

func startNATS(t servers.T) (string, jetstream.JetStream) {
	port := fmt.Sprint(servers.FreePort(t))
	servers.Run(t, servers.Command{
		Path: servers.Program(t, "nats-server"), Ready: "Server is ready",
		Args: []string{"--jetstream", "--store_dir", ".", "--addr", "127.0.0.1", "--port", port},
	})
	url := "nats://127.0.0.1:" + port
	conn, err := nats.Connect(url, nats.Timeout(time.Minute))
	check(t, err)
	t.Cleanup(conn.Close)
	stream, err := jetstream.New(conn)
	check(t, err)
	_, err = stream.CreateStream(context.Background(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}})
	check(t, err)
	return url, stream
}

// handleOrders stands for the user's service. It fails once, to show a retry.
func handleOrders() http.HandlerFunc {
	var failed atomic.Bool
	return func(response http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		status, meaning := http.StatusOK, "done"
		switch order := string(body); {
		case !strings.Contains(order, "item"):
			status, meaning = http.StatusUnprocessableEntity, "no item: a dead letter"
		case order == orders[0] && !failed.Swap(true):
			status, meaning = http.StatusInternalServerError, "will be retried"
		}
		fmt.Printf("   %-48s -> %d %s\n", body, status, meaning)
		response.WriteHeader(status)
	}
}

func check(t servers.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
