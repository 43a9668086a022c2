package drivertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Patience bounds every wait. It is long for the sake of busy machines.
const Patience = 40 * time.Second

const pollEvery = 20 * time.Millisecond

// Scene is one subscriber of one fresh topic.
type Scene struct {
	T      *testing.T
	Broker Broker
	// Name is unique. It is the subscriber's id, and was given to Broker.Topic.
	Name string
	// PublishTo and SubscribeTopic may be changed at any time.
	PublishTo      string
	SubscribeTopic Object

	harness   Harness
	networks  []*Network
	publisher drivers.Publisher
	log       lockedBuffer
	notes     Notes
}

// Scene makes a topic on a broker that meets the need. When the test ends, it
// closes what is open and checks that nothing is left.
func (h Harness) Scene(t *testing.T, need Need) *Scene {
	s := &Scene{T: t, harness: h, Broker: h.Broker(t, need), Name: "t" + strings.ToLower(rand.Text()[:12])}
	s.PublishTo, s.SubscribeTopic = s.Broker.Topic(t, s.Name)
	s.SubscribeTopic = maps.Clone(s.SubscribeTopic)
	t.Cleanup(s.checkNothingLeft)
	return s
}

// Do calls the driver with a deadline, and under a label that the goroutines
// it starts inherit. That is how leaks are told apart among parallel cases.
func (s *Scene) Do(call func(ctx context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	pprof.Do(ctx, pprof.Labels("scene", s.Name), call)
}

// Eventually polls until the assertions hold.
func (s *Scene) Eventually(check func(t *assert.CollectT)) {
	s.T.Helper()
	require.EventuallyWithT(s.T, check, Patience, pollEvery)
}

func (s *Scene) checkNothingLeft() {
	s.closePublisher()
	if s.T.Failed() {
		s.T.Log(s.log.String())
		return
	}
	s.Eventually(func(t *assert.CollectT) {
		var profile strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		for stack := range strings.SplitSeq(profile.String(), "\n\n") {
			if strings.Contains(stack, s.Name) {
				t.Errorf("a goroutine is left:\n%s", stack)
			}
		}
		for _, network := range s.networks {
			assert.Zero(t, network.Open(), "connections left open")
		}
	})
}

// Worker stands for one process that runs the subscriber.
type Worker struct {
	Network *Network
	// Connection and Subscription may be changed before use.
	Connection   Object
	Subscription drivers.Subscription

	scene *Scene
	gaps  *gapLog
}

var workerCount atomic.Uint32

// Worker returns a new worker, which shares no connection with any other.
func (s *Scene) Worker() *Worker {
	number := workerCount.Add(1)
	network := &Network{alias: fmt.Sprintf("127.1.%d.%d", number/250%250, 1+number%250), conns: map[*faultyConn]struct{}{}}
	s.networks = append(s.networks, network)
	s.T.Cleanup(network.Thaw)
	w := &Worker{Network: network, Connection: maps.Clone(s.Broker.Connection), scene: s, gaps: new(gapLog)}
	// A certificate names the real address.
	if urls, ok := w.Connection["urls"].([]string); ok && w.Connection["tls"] == nil {
		aliased := make([]string, len(urls))
		for i, url := range urls {
			aliased[i] = strings.Replace(url, "127.0.0.1", network.alias, 1)
		}
		w.Connection["urls"] = aliased
	}
	w.Subscription = drivers.Subscription{
		Env: drivers.Env{
			Dial:      network.dial,
			DialRules: network.alias,
			Log:       slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
			Database:  s.Broker.Database,
		},
		Subscriber: s.Name, Replicas: 1, Ordered: true, Window: 256, BufferBytes: 8 << 20, Events: w.gaps,
		Notes: &s.notes, Fleet: drivers.Fleet{ID: "own"},
	}
	return w
}

// Decode reads settings as the API does, checks included.
func Decode(settings Object, into any) error {
	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	return setting.Decode(text, into)
}

// Config decodes the worker's Connection and the scene's SubscribeTopic.
func (w *Worker) Config() drivers.Config {
	w.scene.T.Helper()
	settings := Object{"subscribeTopic": w.scene.SubscribeTopic}
	if w.Connection != nil {
		settings["brokerConnection"] = w.Connection
	}
	config := w.scene.harness.Factory.NewConfig()
	require.NoError(w.scene.T, Decode(settings, config))
	return config
}

// offline is the Subscription for Probe, Seek and Forget.
func (w *Worker) offline() drivers.Subscription {
	sub := w.Subscription
	sub.Events = nil
	return sub
}

// Probe calls Config.Probe.
func (w *Worker) Probe() (position string, err error) {
	w.scene.Do(func(ctx context.Context) { position, err = w.Config().Probe(ctx, w.offline()) })
	return position, err
}

// Seek calls Seeker.Seek.
func (w *Worker) Seek(to drivers.Position) (err error) {
	w.scene.Do(func(ctx context.Context) { err = w.Config().(drivers.Seeker).Seek(ctx, w.offline(), to) })
	return err
}

// Forget calls Forgetter.Forget.
func (w *Worker) Forget() (err error) {
	w.scene.Do(func(ctx context.Context) { err = w.Config().(drivers.Forgetter).Forget(ctx, w.offline()) })
	return err
}

// Connect returns a Publisher, for the caller to close.
func (w *Worker) Connect() (publisher drivers.Publisher, err error) {
	target := w.scene.harness.Factory.NewTarget()
	settings := Object{}
	maps.Copy(settings, w.Connection)
	require.NoError(w.scene.T, Decode(settings, target))
	w.scene.Do(func(ctx context.Context) { publisher, err = target.Connect(ctx, w.Subscription.Env) })
	return publisher, err
}

// TryPublish publishes through the driver, and returns each message's outcome.
// A message without a Topic goes to PublishTo.
func (s *Scene) TryPublish(messages ...message.Message) []error {
	errs := make([]error, len(messages))
	if s.publisher == nil {
		publisher, err := s.Worker().Connect()
		if err != nil {
			for i := range errs {
				errs[i] = err
			}
			return errs
		}
		s.publisher = publisher
	}
	s.Do(func(ctx context.Context) { s.publisher.Publish(ctx, s.outgoing(messages), errs) })
	for _, err := range errs {
		if err != nil && !errors.Is(err, drivers.ErrRefused) {
			s.closePublisher()
		}
	}
	return errs
}

func (s *Scene) outgoing(messages []message.Message) []drivers.Outgoing {
	outgoing := make([]drivers.Outgoing, len(messages))
	for i, msg := range messages {
		if outgoing[i].Message = msg; msg.Topic == "" {
			outgoing[i].Topic = s.PublishTo
		}
	}
	return outgoing
}

func (s *Scene) closePublisher() {
	if s.publisher != nil {
		_ = s.publisher.Close()
		s.publisher = nil
	}
}

// Publish is TryPublish for messages that must be accepted.
func (s *Scene) Publish(messages ...message.Message) {
	s.T.Helper()
	require.NoError(s.T, errors.Join(s.TryPublish(messages...)...))
}

// Send publishes the numbers from first up to, but not including, end.
func (s *Scene) Send(first, end int) {
	s.T.Helper()
	s.Publish(Numbered(first, end)...)
}

// Numbered returns messages whose bodies are first up to, but not including, end.
func Numbered(first, end int) []message.Message {
	messages := make([]message.Message, end-first)
	for i := range messages {
		messages[i].Body = strconv.AppendInt(nil, int64(first+i), 10)
	}
	return messages
}

// Bodies returns each message's body.
func Bodies(messages []message.Message) []string {
	bodies := make([]string, len(messages))
	for i, msg := range messages {
		bodies[i] = string(msg.Body)
	}
	return bodies
}

// Gap is one call of Events.Gap.
type Gap struct {
	Count int64
	Cause string
}

// Gaps returns what the driver has reported on this worker.
func (w *Worker) Gaps() []Gap {
	w.gaps.mu.Lock()
	defer w.gaps.mu.Unlock()
	return append([]Gap(nil), w.gaps.all...)
}

type gapLog struct {
	mu  sync.Mutex
	all []Gap
}

func (g *gapLog) Assign(int32, string) {}

func (g *gapLog) Revoke([]int32, bool) {}

func (g *gapLog) Gap(count int64, cause string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all = append(g.all, Gap{count, cause})
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
