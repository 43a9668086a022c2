package worker

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"time"

	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/egress"
	"subfleet/internal/wait"
	"subfleet/message/prepare"
	"subfleet/spec"
	"subfleet/worker/relay"
)

// secretsInterval is how often a replica looks at its secret files. A change counts
// at the second look, since a certificate and its key are seldom replaced at once.
const secretsInterval = 2 * time.Second

// recentSecrets lets the replicas that share a file share the reading of it.
type recentSecrets struct {
	mu     sync.Mutex
	since  time.Time
	byName map[string]string
}

// currentSecrets returns what the files hold now. One that cannot be read is empty.
func (w *Worker) currentSecrets(files map[string]string) map[string]string {
	recent := &w.recentSecrets
	recent.mu.Lock()
	defer recent.mu.Unlock()
	if time.Since(recent.since) > secretsInterval/2 {
		recent.since, recent.byName = time.Now(), map[string]string{}
	}
	current := make(map[string]string, len(files))
	for name := range files {
		if _, read := recent.byName[name]; !read {
			recent.byName[name], _ = w.readSecret(name)
		}
		current[name] = recent.byName[name]
	}
	return current
}

// followSecrets puts replaced secret files into use, until stop is called.
func (r *replica) followSecrets(handler handlers.Handler, steps *prepare.Steps, dial egress.Dial) (stop func()) {
	r.mu.Lock()
	inUse := r.secretFiles
	r.mu.Unlock()
	if len(inUse) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(r.stopping)
	var following sync.WaitGroup
	following.Go(func() {
		for seen, tried := inUse, inUse; wait.Sleep(ctx, secretsInterval); {
			before := seen
			if seen = r.worker.currentSecrets(inUse); !maps.Equal(seen, before) || maps.Equal(seen, tried) {
				continue
			}
			tried = seen
			if err := r.renewSecrets(handler, steps, dial, inUse, seen); err != nil {
				r.keepFormerSecret(err)
			} else {
				inUse = seen
			}
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// renewSecrets disturbs the subscriber as little as the change allows.
func (r *replica) renewSecrets(handler handlers.Handler, steps *prepare.Steps, dial egress.Dial, formerFiles, files map[string]string) error {
	former, err := r.loadWith(formerFiles)
	if err != nil {
		return err
	}
	plan, err := r.loadWith(files)
	if err != nil {
		return err
	}
	restart := false
	if !reflect.DeepEqual(former.Handler, plan.Handler) {
		if renewer, renews := handler.(handlers.Renewer); !renews {
			restart = true
		} else if err := renewer.Renew(plan.Handler); err != nil {
			return err
		}
	}
	if !reflect.DeepEqual(former.Decoder, plan.Decoder) || !reflect.DeepEqual(former.KeyDecoder, plan.KeyDecoder) {
		renewed, err := plan.OpenSteps(dial)
		if err != nil {
			return err
		}
		steps.TakeDecoders(renewed)
	}
	switch relayer, relays := plan.Broker.(drivers.Relayer); {
	case reflect.DeepEqual(former.Broker, plan.Broker):
	case plan.Broker.Traits().Lossy == "":
		restart = true
	case relays:
		// A restart would lose what comes meanwhile.
		select {
		case <-r.renewedBroker:
		default:
		}
		r.renewedBroker <- relayer
	}
	if restart {
		r.stop(handOver("it restarts with a changed secret"))
	}
	return nil
}

func (r *replica) keepFormerSecret(err error) {
	r.logPaced(slog.LevelWarn, "a replaced secret file cannot be used, so the former secret stays in use", "error", r.scrub(err.Error()))
}

// needsRelay says whether a replaced file could change a connection that a restart would lose messages on.
func (r *replica) needsRelay(plan *spec.Plan) bool {
	r.mu.Lock()
	hasFiles := len(r.secretFiles) > 0
	r.mu.Unlock()
	return hasFiles && plan.Broker.Traits().Lossy != "" && spec.BrokerReadsFiles(r.claim.Config)
}

// relayed lets a consumer change to replaced secrets, where its subscription asks for that.
func (r *replica) relayed(consumer drivers.Consumer, sub drivers.Subscription) drivers.Consumer {
	if runner, runs := consumer.(drivers.Runner); runs && sub.Relayed {
		return relay.New(runner, sub, r.renewedBroker, r.keepFormerSecret)
	}
	return consumer
}

// loadWith reads the subscriber's settings with the given content of its secret files.
func (r *replica) loadWith(files map[string]string) (*spec.Plan, error) {
	plan, err := spec.Load(r.claim.Config, spec.Secrets{Keys: r.worker.Keys, File: func(name string) (string, error) { return files[name], nil }})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secrets.add(plan.Secrets)
	return plan, nil
}
