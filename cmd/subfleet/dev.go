package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"subfleet/api/wire"
	"subfleet/db/embedded"
	"subfleet/spec"
	"subfleet/worker"
)

type devCommand struct {
	Listen       string `default:"127.0.0.1:8080" placeholder:"ADDRESS" help:"Where to serve, on loopback (${default})."`
	DataDir      string `type:"path" placeholder:"DIR" help:"Where to keep the database and its key. Left out, ~/.local/share/subfleet."`
	DatabasePort uint16 `placeholder:"PORT" help:"PostgreSQL's port on loopback. Left out, a free one."`
	Import       string `type:"existingfile" placeholder:"FILE" help:"A YAML file to import at start. Subscribers that it changes are restarted."`
	workerFlags
}

func (c *devCommand) Run(ctx context.Context, log *slog.Logger) error {
	err := c.run(ctx, log)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (c *devCommand) run(ctx context.Context, log *slog.Logger) (err error) {
	data, err := openDevData(c.DataDir)
	if err != nil {
		return err
	}
	defer data.lock.Close()
	address, err := freeLoopbackAddress(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	databaseAddress, err := freeLoopbackAddress(fmt.Sprint("127.0.0.1:", c.DatabasePort))
	if err != nil {
		return fmt.Errorf("--database-port: %w", err)
	}
	postgres, err := embedded.Start(ctx, embedded.Config{Dir: data.postgresDir, Port: databaseAddress.Port, LockPatience: time.Minute})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()

	node := nodeFlags{databaseFlags: databaseFlags{postgres.URL("postgres")}, Migrate: true, EncryptionKey: []string{data.key}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return postgres.Wait(ctx) })
	group.Go(func() error { return c.runNodes(ctx, node, address, log) })
	group.Go(func() error {
		root := "http://" + address.String()
		if err := awaitAPI(ctx, root); err != nil {
			return err
		}
		database, _ := url.Parse(node.DatabaseURL)
		database.User = url.User(database.User.Username())
		fmt.Printf(`
subfleet is ready. Ctrl-C stops it.
  Console     %[1]s/
  REST API    %[1]s%[2]s/subscribers
  Swagger UI  %[1]s/ambss/swagger-ui/index.html
  Metrics     %[1]s/metrics
  PostgreSQL  %[3]s
              with the password in %[4]s

`, root, wire.Prefix, database, filepath.Join(data.postgresDir, embedded.PasswordName))
		return nil
	})
	return group.Wait()
}

// runNodes runs an API node and a worker, which share only the database and /metrics.
func (c *devCommand) runNodes(ctx context.Context, flags nodeFlags, address *net.TCPAddr, log *slog.Logger) error {
	keys, err := spec.NewKeyring(flags.EncryptionKey)
	if err != nil {
		return err
	}
	pool, err := flags.connect(ctx, worker.PoolSize)
	if err != nil {
		return err
	}
	defer pool.Close()
	node, release, err := c.newWorker(ctx, "dev", pool, keys, log)
	if err != nil {
		return err
	}
	defer release()

	// Parsed, so that every other flag has its default.
	var server apiCommand
	_, err = kong.Must(&server).Parse([]string{
		"--database-url", flags.DatabaseURL, "--no-migrate", "--no-auth", "--listen", address.String(), "--shutdown-delay", "0s",
	})
	if err != nil {
		return err
	}
	server.EncryptionKey, server.Import = flags.EncryptionKey, c.Import
	server.Bus.AllowDestination, server.Bus.DenyDestination = c.AllowDestination, c.DenyDestination
	server.metrics = prometheus.NewRegistry()
	server.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server.metrics.MustRegister(node.Collectors()...)

	group, ctx := errgroup.WithContext(ctx)
	// The API node can also be ended by Rembus's shutdown command.
	group.Go(func() error { return cmp.Or(server.Run(ctx, log), context.Canceled) })
	group.Go(func() error { return node.Run(ctx) })
	return group.Wait()
}

// freeLoopbackAddress checks an address before anything slow starts, and turns port 0 into a free one.
func freeLoopbackAddress(text string) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, err
	}
	if address.IP == nil {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if !address.IP.IsLoopback() {
		return nil, fmt.Errorf("dev asks for no token, so it serves loopback only, and %s is not that; use subfleet api to serve other machines", text)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	address.Port = listener.Addr().(*net.TCPAddr).Port
	return address, listener.Close()
}

// awaitAPI returns once the node serves, which is after its import.
func awaitAPI(ctx context.Context, root string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, root+"/healthz", nil)
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if response, err := http.DefaultClient.Do(request); err == nil {
			return response.Body.Close()
		}
	}
	return ctx.Err()
}
