package worker

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"syscall"
	"time"

	"subfleet/db"
	"subfleet/worker/delivery"
	"subfleet/worker/placement"
)

const (
	defaultLoadWindow = 5 * time.Second
	// mostWeightWrites bounds what a window writes, however many replicas change at once.
	mostWeightWrites = 100
	// cpuStep is the change, in percent, that is worth writing.
	cpuStep = 3
)

// replicaLoad belongs to the supervisor.
type replicaLoad struct {
	meter placement.Meter
	// written is the claim's weight.
	written int32
	// messages were counted up to the last window, and rate is the traffic in it.
	messages int64
	rate     float64
}

// workerLoad belongs to the supervisor.
type workerLoad struct {
	measuredAt time.Time
	cpuTime    time.Duration
	// cpu is the use of the processors in the last window, in percent. smoothCPU
	// follows it over several, and writtenCPU is what the database has.
	cpu, writtenCPU int
	smoothCPU       float64
	// rate is the traffic of all its replicas in the last window.
	rate float64
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	// It fails only for bad arguments.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (t *term) loadWindow() time.Duration { return cmp.Or(t.LoadWindow, defaultLoadWindow) }

// measureLoad ends a window once it is over. It writes only what has changed, so
// steady traffic writes nothing.
func (t *term) measureLoad(ctx context.Context) error {
	now, load := time.Now(), &t.workerLoad
	elapsed := now.Sub(load.measuredAt)
	if elapsed < t.loadWindow()-tickInterval/2 {
		return nil
	}
	used := cpuTime()
	load.cpu = int(min(100, 100*(used-load.cpuTime)/(elapsed*time.Duration(runtime.GOMAXPROCS(0)))))
	load.smoothCPU += (float64(load.cpu) - load.smoothCPU) / 3
	load.measuredAt, load.cpuTime, load.rate = now, used, 0

	var changed, scalable []*replica
	for _, r := range t.replicas {
		r.measure(elapsed)
		load.rate += r.traffic.rate
		if r.traffic.meter.Weight != r.traffic.written {
			changed = append(changed, r)
		}
		if r.claim.MaxReplicas > 1 {
			scalable = append(scalable, r)
		}
	}
	return errors.Join(t.writeWeights(ctx, changed), t.writeCPU(ctx), t.autoscale(ctx, scalable))
}

func (r *replica) measure(elapsed time.Duration) {
	var status delivery.Status
	var size int
	if engine := r.runningEngine(); engine != nil {
		status, size = engine.Status(), engine.Capacity().MessageSize
	}
	messages := status.Delivered + status.Filtered + status.Failures
	r.traffic.rate = placement.Traffic(max(0, messages-r.traffic.messages), size) / elapsed.Seconds()
	r.traffic.messages = messages
	r.traffic.meter.Observe(r.traffic.rate)
}

func (t *term) writeWeights(ctx context.Context, changed []*replica) error {
	if len(changed) == 0 {
		return nil
	}
	difference := func(r *replica) int32 {
		return max(r.traffic.meter.Weight-r.traffic.written, r.traffic.written-r.traffic.meter.Weight)
	}
	slices.SortFunc(changed, func(a, b *replica) int { return cmp.Compare(difference(b), difference(a)) })
	params := db.WeighClaimsParams{WorkerID: t.registration.ID}
	for _, r := range changed[:min(len(changed), mostWeightWrites)] {
		params.SubscriberIds, params.Replicas = append(params.SubscriberIds, r.key.subscriber), append(params.Replicas, r.key.replica)
		params.Weights = append(params.Weights, r.traffic.meter.Weight)
	}
	written, err := t.queries.WeighClaims(ctx, params)
	for _, row := range written {
		t.replicas[claimKey{row.SubscriberID, row.Replica}].traffic.written = row.Weight
	}
	t.unsettled = true
	return err
}

func (t *term) writeCPU(ctx context.Context) error {
	load := &t.workerLoad
	percent := int(load.smoothCPU)
	if max(percent-load.writtenCPU, load.writtenCPU-percent) < cpuStep {
		return nil
	}
	err := t.queries.ReportWorkerCPU(ctx, db.ReportWorkerCPUParams{WorkerID: t.registration.ID, Percent: int32(percent)})
	if err == nil {
		load.writtenCPU = percent
	}
	return err
}
