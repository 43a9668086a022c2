package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"subfleet/drivers"
	"subfleet/internal/destinations"
	"subfleet/internal/setting"
)

// Namespace is a team's share of a fleet.
type Namespace struct {
	ID             string    `json:"id" required:"true" doc:"Up to 63 lower-case letters, digits and hyphens."`
	Groups         Groups    `json:"groups,omitzero" doc:"Values of the token's roles claim that give a role here."`
	Allow          Allowance `json:"allow,omitzero" doc:"What its subscribers may use."`
	Limits         Limits    `json:"limits,omitzero" doc:"How much it may hold."`
	WorkerSelector Labels    `json:"workerSelector,omitempty" doc:"Labels that a worker must have, from its --label, in order to run any of its subscribers."`
}

// Groups map a token's groups to roles.
type Groups struct {
	Admin  []string `json:"ADMIN,omitempty" doc:"They may do everything in it."`
	User   []string `json:"USER,omitempty" doc:"They may read, start and stop."`
	Viewer []string `json:"VIEWER,omitempty" doc:"They may read, diff and validate."`
}

// Allowance is what a namespace's subscribers may use.
type Allowance struct {
	Destinations []string `json:"destinations,omitempty" doc:"Addresses, ranges and host names in which * is any text. Left out, all that the worker may reach except its loopback."`
	Programs     []string `json:"programs,omitempty" doc:"Programs in the workers' --programs-dir."`
	SQLPools     []string `json:"sqlPools,omitempty" doc:"Pools from the workers' --sql-pool."`
	BusTopics    []string `json:"busTopics,omitempty" doc:"Topics of the built-in bus, to consume and to publish to. * is any text."`
}

// Limits bound a namespace. One that is left out is no limit.
type Limits struct {
	Subscribers *int64 `json:"subscribers,omitempty" min:"0" doc:"The most subscribers."`
	Replicas    *int64 `json:"replicas,omitempty" min:"0" doc:"The most replicas of all its subscribers together, started or not."`
}

// maxNamespaceRules bounds each list, since requests and connections are checked against them.
const maxNamespaceRules = 1000

var namespaceOutline = sync.OnceValue(func() *outline {
	root := &outline{}
	root.add(setting.ShapeOf(&Namespace{}))
	return root
})

// ParseNamespace reads a user's JSON. The error is a setting.Problems.
func ParseNamespace(data []byte, addressed string) (*Namespace, error) {
	document, err := parseObject(data)
	if err != nil {
		return nil, err
	}
	n, problems := newNamespace(document, addressed)
	return n, problems.Err()
}

func newNamespace(document object, addressed string) (*Namespace, setting.Problems) {
	// A read has it, and may be sent back.
	delete(document, "usage")
	n, problems := newTypedObject[Namespace](document, "id", addressed)
	return n, append(problems, selectorNulls(document)...)
}

// StoredNamespace reads the JSON of a valid namespace.
func StoredNamespace(data json.RawMessage) (*Namespace, error) {
	n := &Namespace{}
	if err := json.Unmarshal(data, n); err != nil {
		return nil, fmt.Errorf("reading a stored namespace: %w", err)
	}
	return n, nil
}

// Check implements setting.Checker.
func (n *Namespace) Check() (problems setting.Problems) {
	if n.ID == DefaultNamespace {
		problems.Add("id", "default always exists, and has no settings; the fleet's own roles and the workers' flags govern it")
	} else if !ValidNamespace(n.ID) {
		problems.Add("id", "must be 1 to 63 lower-case letters, digits and hyphens, with no hyphen at either end")
	}
	lists := map[string][]string{
		"groups.ADMIN": n.Groups.Admin, "groups.USER": n.Groups.User, "groups.VIEWER": n.Groups.Viewer, "allow.programs": n.Allow.Programs,
		"allow.destinations": n.Allow.Destinations, "allow.sqlPools": n.Allow.SQLPools, "allow.busTopics": n.Allow.BusTopics,
	}
	for _, path := range sortedNames(lists) {
		if list := lists[path]; len(list) > maxNamespaceRules {
			problems.Add(path, "has %d items; the limit is %d", len(list), maxNamespaceRules)
		} else if i := slices.IndexFunc(list, func(item string) bool { return item == "" || len(item) > 1000 }); i >= 0 {
			problems.Add(itemPath(path, i), "must have 1 to 1000 bytes")
		}
	}
	problems.Nest("workerSelector", n.WorkerSelector.Problems())
	if _, err := n.Destinations(); err != nil {
		problems.Add("allow.destinations", "%s", err)
	}
	return problems
}

// Destinations are the rules on where its subscribers connect.
func (n *Namespace) Destinations() (*destinations.Rules, error) {
	return destinations.OfNamespace(n.ID, n.Allow.Destinations)
}

// Confinement is a namespace's Allowance, made ready to check against.
type Confinement struct {
	*Namespace
	rules     *destinations.Rules
	busTopics []*regexp.Regexp
}

// Confinement fails only for a namespace that is not valid.
func (n *Namespace) Confinement() (_ *Confinement, err error) {
	c := &Confinement{Namespace: n, busTopics: make([]*regexp.Regexp, len(n.Allow.BusTopics))}
	for i, pattern := range n.Allow.BusTopics {
		if c.busTopics[i], err = regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"); err != nil {
			return nil, err
		}
	}
	c.rules, err = n.Destinations()
	return c, err
}

func (c *Confinement) allowsBusTopic(topic string) bool {
	return slices.ContainsFunc(c.busTopics, func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) })
}

// Narrow confines what a worker lends. The default namespace's nil Confinement does not.
func (c *Confinement) Narrow(env drivers.Env) drivers.Env {
	if c != nil {
		env.Dial, env.AllowsBusTopic = c.rules.Narrow(env.Dial), c.allowsBusTopic
		env.DialRules = fmt.Sprintf("%s %q", c.ID, c.Allow.Destinations)
	}
	return env
}

// Admit returns a fatal drivers.Error if a loaded config uses what is not allowed.
func (c *Confinement) Admit(plan *Plan, config json.RawMessage) error {
	if c == nil {
		return nil
	}
	merged, err := normaliseStored(config)
	if err != nil {
		return err
	}
	if problems := c.check(plan, merged); len(problems) > 0 {
		return drivers.Fatalf(errorCode(problems[0].Path), "%w", problems)
	}
	return nil
}

// check finds what shows in a valid config. Narrow stops the rest as it happens.
func (c *Confinement) check(plan *Plan, config object) (problems setting.Problems) {
	refuse := func(path, what, name, list string) {
		problems.Add(path, "the namespace %s may not use the %s %q; a fleet ADMIN can add it to allow.%s", c.ID, what, setting.Shorten(name), list)
	}
	traits, handler := plan.Handler.Traits(), "handler."+plan.Kind.Name
	if traits.Program != "" && !slices.Contains(c.Allow.Programs, traits.Program) {
		refuse(handler+".name", "program", traits.Program, "programs")
	}
	if traits.Pool != "" && !slices.Contains(c.Allow.SQLPools, traits.Pool) {
		refuse(handler+".pool", "pool", traits.Pool, "sqlPools")
	}
	if plan.Factory.Capabilities.BuiltIn {
		const path = "brokerConfig.subscribeTopic"
		topics, _ := valueAt(config, path+".topics").([]any)
		for i, item := range topics {
			if topic, _ := item.(string); !c.allowsBusTopic(topic) {
				refuse(itemPath(path+".topics", i), "topic", topic, "busTopics")
			}
		}
		if textAt(config, path+".client") != "" {
			problems.Add(path+".client", "the bus's clients belong to the namespace default")
		}
	}
	if topic := textAt(config, "handler.publish.topic"); publishFactory(config).Capabilities.BuiltIn && topic != "" && !c.allowsBusTopic(topic) {
		refuse("handler.publish.topic", "topic", topic, "busTopics")
	}
	visitSecrets(config, func(isURL bool, path string, found secret) {
		if address, err := url.Parse(cmp.Or(found.maskedURL, found.text)); isURL && err == nil && address.Hostname() != "" {
			if err := c.rules.CheckHost(address.Hostname()); err != nil {
				problems.Add(path, "%s", err)
			}
		}
	})
	sortProblems(problems)
	return problems
}

func (w *yamlWriter) namespaces(stored []json.RawMessage) error {
	if len(stored) > 0 {
		w.section("namespaces", len(stored))
	}
	return w.items(stored, namespaceOutline())
}
