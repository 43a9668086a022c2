// Command bench measures subfleet beside a bare client loop and, if given its
// binary, Bento: in turns, on the same real brokers, handler and messages. It
// reads /proc, so it needs Linux.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"subfleet/test/servers"
	"subfleet/test/traffic"
)

type options struct {
	Brokers    []string      `default:"${brokers}" enum:"${brokers}" help:"Any of ${brokers}."`
	Scenarios  []string      `default:"${scenarios}" enum:"${scenarios}" help:"Any of ${scenarios}."`
	Contenders []string      `default:"${contenders}" enum:"${contenders}" help:"Any of ${contenders}."`
	Runs       int           `default:"3" help:"Rounds, in each of which every contender runs once."`
	Messages   int           `help:"Messages in a run; for idle and busy, subscribers. Left out, enough for a few seconds."`
	Size       int           `default:"1024" help:"Bytes in a message, where the scenario names no size."`
	Keys       int           `default:"1000" help:"Different keys."`
	Trickle    float64       `default:"2" help:"Messages a second for each subscriber of the busy fleet."`
	Watch      time.Duration `default:"1m" help:"How long subfleet's busy fleet is measured. Other fleets get a quarter of it."`

	Subfleet       string `default:"bin/subfleet" type:"existingfile" help:"The subfleet binary."`
	Before         string `type:"existingfile" help:"An earlier subfleet binary, to judge a change by."`
	Bento          string `type:"existingfile" help:"The Bento binary. Left out, Bento does not run."`
	Delivery       string `default:"{}" placeholder:"JSON" help:"Fields to add to subfleet's delivery, for experiments."`
	Profile        string `type:"path" placeholder:"DIR" help:"Write a CPU profile of each of subfleet's runs here."`
	ProfileSeconds int    `default:"2" help:"How long to profile, from the first message."`

	// bare is this program.
	bare string
}

func main() {
	if job := os.Getenv(bareJobVariable); job != "" {
		runBare(job)
		return
	}
	var o options
	command := kong.Parse(&o, kong.Name("bench"), kong.Vars{
		"brokers":    "rabbitmq,jetstream,kafka,mqtt5,mqtt3,redis-streams,stan,nats,redis-pubsub",
		"scenarios":  strings.Join(scenarioNames(), ","),
		"contenders": "subfleet,before,plain,bare,bento",
	})
	if o.Runs < 1 || o.Keys < 1 || o.Messages < 0 || o.Messages == 1 || o.Size < smallestSize || o.Trickle <= 0 {
		command.Fatalf("--runs and --keys must be at least 1, --messages 2 and --size %d, and --trickle above 0", smallestSize)
	}
	// The handler shares the cores with the contenders, so it should take little of them.
	debug.SetGCPercent(400)

	var results report
	var failures []error
	for _, factory := range o.Brokers {
		failures = append(failures, servers.Standalone(func(t servers.T) { o.withCopies(t).measureBroker(t, factory, &results) }))
	}
	servers.StopShared()
	fmt.Printf("%d cores, %s/%s, %s. Messages of %d bytes, unless a title says otherwise, with %d keys. Medians of %d runs.\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), o.Size, o.Keys, o.Runs)
	results.print(os.Stdout)
	command.FatalIfErrorf(errors.Join(append(failures, results.failures...)...))
}

// withCopies runs every contender from a fresh copy, written in small pieces as
// tar would. Linux caches a file in pieces as large as the writes, and counts a
// whole piece as resident, which changes the same program's memory by 15 MiB.
func (o *options) withCopies(t servers.T) *options {
	copies := *o
	var err error
	copies.bare, err = os.Executable()
	check(t, err)
	for _, path := range []*string{&copies.Subfleet, &copies.Before, &copies.Bento, &copies.bare} {
		if *path != "" {
			content, err := os.ReadFile(*path)
			check(t, err)
			*path = filepath.Join(servers.Dir(t, "bin"), filepath.Base(*path))
			file, err := os.OpenFile(*path, os.O_CREATE|os.O_WRONLY, 0o700)
			check(t, err)
			for piece := range slices.Chunk(content, 10<<10) {
				_, err := file.Write(piece)
				check(t, err)
			}
			check(t, file.Close())
		}
	}
	return &copies
}

func (o *options) measureBroker(t servers.T, factory string, results *report) {
	var broker *servers.Broker
	for _, scenario := range scenarios {
		if !slices.Contains(o.Scenarios, scenario.name) || scenario.only != nil && !slices.Contains(scenario.only, factory) {
			continue
		}
		if broker == nil {
			broker = startBroker(t, factory)
		}
		sized := *o
		sized.Size = cmp.Or(scenario.size, o.Size)
		trial := trial{options: &sized, scenario: scenario, factory: factory, broker: broker, count: o.Messages}
		if trial.count == 0 {
			trial.count = scenario.defaultCount(factory, sized.Size)
		}
		trial.prepare(t)
		contenders := slices.DeleteFunc(slices.Clone(o.Contenders), func(name string) bool {
			return !scenario.admits(name, factory) || name == "before" && o.Before == "" || name == "bento" && o.Bento == ""
		})
		for round := range o.Runs {
			for turn := range contenders {
				// A different one goes first each round.
				contender := contenders[(turn+round)%len(contenders)]
				var result result
				err := servers.Standalone(func(t servers.T) { result = trial.run(t, contender, round) })
				results.add(cell{scenario.name, factory, contender}, result, err)
			}
		}
	}
}

func startBroker(t servers.T, factory string) *servers.Broker {
	switch factory {
	case "kafka":
		return servers.NewKafkaForSpeed(t).Broker
	case "mqtt5", "mqtt3":
		// MQTT 3.1.1 gives a client no way to raise Mosquitto's 20.
		return servers.NewMosquitto(t, "max_inflight_messages 1024").Broker
	case "redis-streams", "redis-pubsub":
		// Rewriting the file would take a core at some moment of a run.
		return servers.NewRedis(t, "appendonly no")
	case "stan":
		return servers.NewSTAN(t, "--max_msgs", "0", "--max_bytes", "0")
	}
	return traffic.Broker(t, factory, true)
}
