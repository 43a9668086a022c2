// Package cli is the client commands. They reach a fleet through its REST API
// only, and use api/wire for the shapes of its JSON.
package cli

import (
	"io"
	"net/http"
	"os"
	"time"

	"github.com/mattn/go-isatty"
)

// Commands is the grammar for kong. The commands need a context.Context and a
// *Session as bindings.
type Commands struct {
	Server    string `group:"Client flags" default:"http://127.0.0.1:8080" placeholder:"URL" help:"The API's address (${default})."`
	Token     string `group:"Client flags" placeholder:"JWT" help:"Your token. Other users of a machine can see a flag, so prefer the variable."`
	Namespace string `group:"Client flags" short:"n" default:"default" help:"The namespace to work in (${default})."`
	Output    string `group:"Client flags" short:"o" default:"table" enum:"table,json,yaml" help:"Print as table, json or yaml."`

	Get       getCommand       `cmd:"" group:"Subscribers" help:"List subscribers, configurations, namespaces or workers, or read one."`
	Describe  describeCommand  `cmd:"" group:"Subscribers" help:"Show a subscriber's state, blocking messages, history and settings."`
	Import    importCommand    `cmd:"" group:"Subscribers" aliases:"apply" help:"Create and update from YAML files, all or nothing."`
	Diff      diffCommand      `cmd:"" group:"Subscribers" help:"Show what importing files would change."`
	Export    exportCommand    `cmd:"" group:"Subscribers" help:"Print every configuration and subscriber as YAML."`
	Validate  validateCommand  `cmd:"" group:"Subscribers" help:"Check files, and store nothing."`
	Peek      peekCommand      `cmd:"" group:"Subscribers" help:"Show the messages at a subscriber's broker, moving no position."`
	Try       tryCommand       `cmd:"" group:"Subscribers" help:"Show what a subscriber would make of messages, and send nothing unless asked."`
	Start     startCommand     `cmd:"" group:"Subscribers" help:"Start subscribers."`
	Stop      stopCommand      `cmd:"" group:"Subscribers" help:"Stop subscribers."`
	Scale     scaleCommand     `cmd:"" group:"Subscribers" help:"Set a subscriber's number of replicas, without restarting those that stay."`
	Pause     pauseCommand     `cmd:"" group:"Subscribers" help:"Stop every started subscriber, or those of a set, for maintenance."`
	Resume    resumeCommand    `cmd:"" group:"Subscribers" help:"Start the subscribers that pause stopped."`
	Revisions revisionsCommand `cmd:"" group:"Subscribers" help:"List an object's revisions, or show how two differ."`
	Rollback  rollbackCommand  `cmd:"" group:"Subscribers" help:"Go back to an earlier revision."`
	Delete    deleteCommand    `cmd:"" group:"Subscribers" help:"Delete stopped subscribers, unused configurations or empty namespaces."`

	Tail        tailCommand        `cmd:"" group:"Operating" help:"Follow a sample of live messages, with their outcomes."`
	Find        findCommand        `cmd:"" group:"Operating" help:"Say where one message is."`
	DeadLetters deadLettersCommand `cmd:"" group:"Operating" help:"Search, count, read and purge dead letters."`
	Parked      parkedCommand      `cmd:"" group:"Operating" help:"List, read, retry and skip parked messages."`
	Redrive     redriveCommand     `cmd:"" group:"Operating" help:"Deliver dead letters again."`
	Resend      resendCommand      `cmd:"" group:"Operating" help:"Deliver a dead letter with a corrected body."`
	Seek        seekCommand        `cmd:"" group:"Operating" help:"Move a subscriber to a position or a time."`
	Skip        skipCommand        `cmd:"" group:"Operating" help:"Make a blocking message a dead letter."`
	Workers     workersCommand     `cmd:"" group:"Operating" help:"List workers and their load."`
	Drain       drainCommand       `cmd:"" group:"Operating" help:"Move a worker's subscribers to others."`
	Undrain     undrainCommand     `cmd:"" group:"Operating" help:"Let a drained worker run subscribers again."`
	Audit       auditCommand       `cmd:"" group:"Operating" help:"Show who changed what."`

	Bus busCommand `cmd:"" group:"Bus" help:"Publish to, pull from and administer the built-in bus."`

	Keygen     keygenCommand     `cmd:"" group:"Setting up" help:"Make an encryption key, or a key pair for tokens."`
	MakeToken  tokenCommand      `cmd:"" group:"Setting up" name:"token" help:"Sign a token with a private key."`
	Whoami     whoamiCommand     `cmd:"" group:"Setting up" help:"Show the name and role that the API knows you by."`
	Reseal     resealCommand     `cmd:"" group:"Setting up" help:"Seal every stored secret with the API's first encryption key."`
	Completion completionCommand `cmd:"" group:"Setting up" help:"Print a completion script for bash, zsh or fish."`
	Complete   completeCommand   `cmd:"" hidden:""`
}

// Session is the server and the streams that one command works with.
type Session struct {
	server, token, namespace, format string
	http                             *http.Client
	in                               io.Reader
	out, notes                       io.Writer
}

// Session is for after the flags are parsed. Results go to out, and progress
// and remarks to notes.
func (c *Commands) Session(in io.Reader, out, notes io.Writer) *Session {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = atOnce
	return &Session{
		server: c.Server, token: c.Token, namespace: c.Namespace, format: c.Output, in: in, out: out, notes: notes,
		http: &http.Client{
			Transport: transport,
			// Above the two minutes that the API allows its slowest operations.
			Timeout: 3 * time.Minute,
			// Following a redirect would turn a POST into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func isTerminal(stream io.Writer) bool {
	file, isFile := stream.(*os.File)
	return isFile && isatty.IsTerminal(file.Fd())
}
