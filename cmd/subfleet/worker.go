package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"subfleet/db"
	"subfleet/internal/destinations"
	"subfleet/internal/setting"
	"subfleet/spec"
	"subfleet/worker"
	"subfleet/worker/tracing"
)

const sqlPoolSize = 8

// workerFlags are common to worker and dev.
type workerFlags struct {
	ProgramsDir        string            `type:"existingdir" placeholder:"DIR" help:"The only folder that program handlers are run from."`
	SecretsDir         string            `type:"existingdir" placeholder:"DIR" help:"The folder whose files {secret: NAME} reads."`
	SQLPool            map[string]string `mapsep:"none" placeholder:"NAME=URL" help:"A PostgreSQL database for sql handlers. Repeat it for more."`
	AllowDestination   []string          `placeholder:"RULE" help:"Let brokers and handlers be only these networks or hosts, such as 10.0.0.0/8 or *.example.com."`
	DenyDestination    []string          `placeholder:"RULE" help:"Refuse these networks or hosts, besides link-local addresses."`
	Label              map[string]string `mapsep:"," placeholder:"KEY=VALUE" help:"A label that a workerSelector can ask for. Repeat it for more."`
	MessageMemory      setting.ByteSize  `default:"96MiB" help:"How many bytes of unfinished messages the worker holds."`
	HistoryRetention   time.Duration     `default:"720h" help:"How long state history and throughput are kept."`
	MetricsSubscribers int               `default:"200" help:"How many subscribers get metrics of their own; those in trouble go first."`
	OTLPEndpoint       string            `placeholder:"URL" help:"Send a span for each handler call to this OTLP/HTTP collector. The OTEL_ variables work too."`
}

type workerCommand struct {
	nodeFlags
	workerFlags
	Name      string `help:"The worker's name in states and for drains. Left out, the host's name and the process id."`
	Listen    string `placeholder:"ADDRESS" help:"Where to serve /healthz, /readyz and /metrics."`
	Profiling bool   `help:"Also serve /debug/pprof/ there."`
	// Parent is the name of the worker that started this one, to isolate subscribers.
	Parent string `hidden:"" env:"-"`
}

func (c *workerCommand) Run(ctx context.Context, log *slog.Logger) error {
	if !c.Profiling {
		// Nobody could read the samples.
		runtime.MemProfileRate = 0
	}
	keys, err := spec.NewKeyring(c.EncryptionKey)
	if err != nil {
		return err
	}
	if c.Parent != "" {
		c.Name, c.Listen, c.Migrate = c.Parent+"-isolated", "", false
	}
	if c.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("naming the worker after its host failed, so give --name: %w", err)
		}
		c.Name = fmt.Sprintf("%s-%d", host, os.Getpid())
	}
	pool, err := c.connect(ctx, worker.PoolSize, db.RefusePooler)
	if err != nil {
		return err
	}
	defer pool.Close()
	node, release, err := c.newWorker(ctx, c.Name, pool, keys, log)
	if err != nil {
		return err
	}
	defer release()
	if c.Parent == "" {
		node.ChildCommand, err = childCommand(c.Name)
	} else {
		node.Isolation, err = worker.ReadIsolation()
	}
	if err != nil {
		return err
	}

	// Health is served until the drain is over, so it has a context of its own.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	group, ctx := errgroup.WithContext(ctx)
	if c.Listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		group.Go(func() error { return node.ServeHealth(serving, listener, c.Profiling) })
	}
	group.Go(func() error {
		defer stopServing()
		return node.Run(ctx)
	})
	return group.Wait()
}

// childCommand repeats this process's command line, so a child has the same
// keys, folders and rules.
func childCommand(parent string) (func() *exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program's file: %w", err)
	}
	return func() *exec.Cmd {
		return exec.Command(program, slices.Concat(os.Args[1:], []string{"--parent=" + parent})...)
	}, nil
}

// newWorker also returns a function that closes the worker's SQL pools, and sends its last spans.
func (f *workerFlags) newWorker(ctx context.Context, name string, database *pgxpool.Pool, keys *spec.Keyring, log *slog.Logger) (*worker.Worker, func(), error) {
	rules, err := destinations.New(f.AllowDestination, f.DenyDestination)
	if err != nil {
		return nil, nil, err
	}
	if f.MessageMemory < 1<<20 || f.HistoryRetention <= 0 {
		return nil, nil, errors.New("--message-memory must be at least 1MiB, and --history-retention above 0")
	}
	if err := spec.Labels(f.Label).Problems().Err(); err != nil {
		return nil, nil, fmt.Errorf("--label %w", err)
	}
	options := worker.Options{
		Labels: f.Label, AllowDestinations: f.AllowDestination, DenyDestinations: f.DenyDestination,
		Name: name, Version: version, Database: database, Keys: keys, Dial: rules.Dial, Log: log,
		ProgramsDir: f.ProgramsDir, SecretsDir: f.SecretsDir, SQLPools: map[string]*pgxpool.Pool{},
		MessageMemory: int64(f.MessageMemory), HistoryRetention: f.HistoryRetention, MetricsSubscribers: f.MetricsSubscribers,
		PaceCollections: os.Getenv("GOGC") == "",
	}
	options.Tracer, err = tracing.New(ctx, tracing.Options{Endpoint: f.OTLPEndpoint, Worker: name, Version: version, Log: log})
	if err != nil {
		return nil, nil, err
	}
	release := func() {
		options.Tracer.Close()
		for _, pool := range options.SQLPools {
			pool.Close()
		}
	}
	for name, url := range f.SQLPool {
		pool, err := db.Connect(ctx, url, sqlPoolSize)
		if err != nil {
			release()
			return nil, nil, fmt.Errorf("--sql-pool %s: %w", name, err)
		}
		options.SQLPools[name] = pool
	}
	return worker.New(options), release, nil
}
