package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/destinations"
	"subfleet/spec"
	"subfleet/worker/placement"
)

// A worker lists its rules on destinations among its abilities, so that every
// worker can tell where a subscriber may run.
const (
	abilityAllow = "allowDestination:"
	abilityDeny  = "denyDestination:"
)

// resolveWait is how long a takeover waits for names to resolve. A name that takes
// longer is judged as one that does not resolve, and again at the next balancing.
const resolveWait = 200 * time.Millisecond

// fleetRules holds the rules of the workers that have any, by id.
type fleetRules map[int32]*destinations.Rules

func (f fleetRules) add(worker int32, abilities []string) {
	var allow, deny []string
	for _, ability := range abilities {
		if rule, found := strings.CutPrefix(ability, abilityAllow); found {
			allow = append(allow, rule)
		} else if rule, found := strings.CutPrefix(ability, abilityDeny); found {
			deny = append(deny, rule)
		}
	}
	// A worker whose rules are not valid does not start.
	if rules, err := destinations.New(allow, deny); err == nil && len(allow)+len(deny) > 0 {
		f[worker] = rules
	}
}

func (w *Worker) hasDestinationRules() bool {
	return len(w.AllowDestinations)+len(w.DenyDestinations) > 0
}

// destinationsOf returns nil only for a nil config, so that nil can mean "not read yet".
func (w *Worker) destinationsOf(config json.RawMessage) []spec.Destination {
	if config == nil {
		return nil
	}
	return append([]spec.Destination{}, spec.Destinations(config, spec.Secrets{File: w.readSecret})...)
}

// resolveAhead gives the names that rules on addresses will ask about a moment to resolve.
func (w *Worker) resolveAhead(ctx context.Context, rules fleetRules, all [][]spec.Destination) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(rules)), (*destinations.Rules).HasAddresses) {
		return
	}
	var hosts []string
	for _, destination := range slices.Concat(all...) {
		hosts = append(hosts, destination.Hosts...)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveWait)
	defer cancel()
	w.names.Await(ctx, hosts)
}

// allowedOn returns a placement.Claim's AllowedOn.
func (w *Worker) allowedOn(rules fleetRules, wanted []spec.Destination) func(worker int32) bool {
	if len(rules) == 0 {
		return nil
	}
	return func(worker int32) bool { return w.obstacle(rules[worker], wanted) == "" }
}

// obstacle names the setting and the rule that keep a subscriber off a worker. It
// is empty if there is none, or if that cannot be told before connecting.
func (w *Worker) obstacle(rules *destinations.Rules, wanted []spec.Destination) string {
	if rules == nil {
		return ""
	}
	for _, destination := range wanted {
		var rule string
		if slices.ContainsFunc(destination.Hosts, func(host string) bool {
			var addresses []netip.Addr
			if rules.HasAddresses() {
				addresses = w.names.Known(host)
			}
			rule = rules.Obstacle(host, addresses)
			return rule == ""
		}) {
			continue
		}
		if destination.Secret {
			return fmt.Sprintf("the host of %s is %s", destination.Path, rule)
		}
		return fmt.Sprintf("%s, the host of %s, is %s", destination.Hosts[len(destination.Hosts)-1], destination.Path, rule)
	}
	return ""
}

// answerObstacles judges configs by this worker's own rules.
func (w *Worker) answerObstacles(ctx context.Context, question wire.ObstaclesQuestion, send func([]string) error) error {
	rules, err := destinations.New(w.AllowDestinations, w.DenyDestinations)
	if err != nil {
		return err
	}
	wanted := make([][]spec.Destination, len(question.Configs))
	for i, config := range question.Configs {
		wanted[i] = slices.DeleteFunc(w.destinationsOf(config), func(d spec.Destination) bool {
			return question.WithoutHandler && strings.HasPrefix(d.Path, "handler.")
		})
	}
	w.resolveAhead(ctx, fleetRules{0: rules}, wanted)
	obstacles := make([]string, len(wanted))
	for i := range wanted {
		obstacles[i] = w.obstacle(rules, wanted[i])
	}
	return send(obstacles)
}

// passOnForbidden gives the tasks that this worker's rules forbid to a worker that
// suits them, and returns the rest. One that no worker suits stays, and fails with the cause.
func (t *term) passOnForbidden(ctx context.Context, tasks []db.TakeTasksRow) (kept []db.TakeTasksRow, err error) {
	if len(tasks) == 0 || !t.hasDestinationRules() {
		return tasks, nil
	}
	fleet, err := t.readFleet(ctx)
	if err != nil {
		return nil, err
	}
	fleet.rules.add(t.registration.ID, t.registration.Abilities)
	wanted := make([][]spec.Destination, len(tasks))
	for i, task := range tasks {
		wanted[i] = t.destinationsOf(task.Config)
	}
	t.resolveAhead(ctx, fleet.rules, wanted)
	for i, task := range tasks {
		claim := placement.Claim{Needs: task.Needs, AllowedOn: t.allowedOn(fleet.rules, wanted[i])}
		other := fleet.Place([]placement.Claim{claim}, nil)[0]
		if other == 0 || claim.AllowedOn(t.registration.ID) {
			kept = append(kept, task)
		} else if err := t.queries.PassTaskOn(ctx, db.PassTaskOnParams{ID: task.ID, WorkerID: other}); err != nil {
			return kept, err
		}
	}
	return kept, nil
}
