package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"subfleet/db"
	"subfleet/internal/wait"
)

const (
	// A child may use memoryFactor times --message-memory, and some for each replica.
	memoryFactor     = 4
	memoryPerReplica = 256 << 10
	leastChildMemory = 128 << 20
	// idleChildLife is how long a child stays when others took its replicas.
	idleChildLife = 2 * time.Second
)

// Isolation is a child process's side of Worker.isolate.
type Isolation struct {
	suspects []Suspect
	// parent gets a byte when the child holds its lock.
	parent *os.File
}

// ReadIsolation reads the orders of the worker that started this process.
func ReadIsolation() (*Isolation, error) {
	isolation := &Isolation{parent: os.NewFile(3, "parent")}
	if err := json.NewDecoder(os.Stdin).Decode(&isolation.suspects); err != nil {
		return nil, fmt.Errorf("reading which replicas to isolate: %w", err)
	}
	return isolation, nil
}

func (i *Isolation) ready() {
	// After the first lease the pipe is closed, and nobody waits.
	_, _ = i.parent.Write([]byte{1})
	_ = i.parent.Close()
}

// limitMemory ends the process when it outgrows its share. The kernel would
// otherwise do it, and in a container kill the parent along with it.
func (i *Isolation) limitMemory(ctx context.Context, messageMemory int64, log *slog.Logger) {
	limit := max(memoryFactor*messageMemory, leastChildMemory) + memoryPerReplica*int64(len(i.suspects))
	debug.SetMemoryLimit(limit * 3 / 4)
	samples := []runtimemetrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for wait.Sleep(ctx, 10*time.Millisecond) {
		runtimemetrics.Read(samples)
		if used := samples[0].Value.Uint64() - samples[1].Value.Uint64(); used > uint64(limit) {
			log.Error("isolated subscribers use too much memory", "first", i.suspects[0].Subscriber, "bytes", used, "limit", limit)
			os.Exit(1)
		}
	}
}

// claimSuspects is claimFree for a child. The child leaves when none of its
// replicas is a suspect any more.
func (t *term) claimSuspects(ctx context.Context) error {
	ids := make([]string, len(t.Isolation.suspects))
	mine := make(map[db.SuspectClaim]bool, len(ids))
	for i, suspect := range t.Isolation.suspects {
		ids[i] = suspect.Subscriber
		mine[db.SuspectClaim{SubscriberID: suspect.Subscriber, Replica: suspect.Replica}] = true
	}
	suspects, err := t.queries.ListSuspects(ctx, ids)
	if err != nil || t.leaving.Load() {
		return err
	}
	var wanted bool
	var missing []claimKey
	for _, suspect := range suspects {
		wanted = wanted || mine[suspect]
		if key := (claimKey{suspect.SubscriberID, suspect.Replica}); mine[suspect] && t.replicas[key] == nil {
			missing = append(missing, key)
		}
	}
	if !wanted || len(t.replicas) == 0 && time.Since(t.began) > idleChildLife {
		t.leaving.Store(true)
		return nil
	}
	return t.take(ctx, missing)
}
