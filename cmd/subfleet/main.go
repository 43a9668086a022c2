// Command subfleet is the API node, the worker and the client, in one binary.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"subfleet/cli"
)

// version is set by the linker in release builds.
var version = "dev"

// logLevel can be changed while a node runs, by Rembus's enable_debug.
var logLevel slog.LevelVar

type commands struct {
	LogLevel  slog.Level `default:"info" help:"Least level to log: debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"Log as text or json."`

	Dev     devCommand     `cmd:"" group:"Nodes" help:"Run PostgreSQL, an API node and a worker on this machine, to try things out."`
	API     apiCommand     `cmd:"" name:"api" group:"Nodes" help:"Run an API node."`
	Worker  workerCommand  `cmd:"" group:"Nodes" help:"Run a worker."`
	Migrate migrateCommand `cmd:"" group:"Nodes" help:"Bring the database schema up to date."`
	Version versionCommand `cmd:"" group:"Nodes" help:"Print the version."`

	Client cli.Commands `embed:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process without waiting for the drain.
	context.AfterFunc(ctx, stop)

	var root commands
	parser := kong.Must(&root,
		kong.Name("subfleet"),
		kong.Description("Runs message-broker subscribers on a fleet of workers."),
		kong.DefaultEnvars("SUBFLEET"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Help(printHelp),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(usualSpelling(os.Args[1:]))
	if err != nil {
		parser.FatalIfErrorf(fmt.Errorf("%w; see --help", err))
	}
	slog.SetDefault(root.logger())
	command.FatalIfErrorf(command.Run(slog.Default(), root.Client.Session(os.Stdin, os.Stdout, os.Stderr)))
}

func (c *commands) logger() *slog.Logger {
	logLevel.Set(c.LogLevel)
	options := &slog.HandlerOptions{Level: &logLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
