package spec

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"subfleet/internal/setting"
)

// MaxReferences bounds a subscriber's $ref.
const MaxReferences = 32

const (
	referencePrefix = "/configurations/"
	// sharedPrefix comes before referencePrefix in a reference to a shared configuration.
	sharedPrefix = "/namespaces/" + DefaultNamespace
)

type subscriberFields struct {
	identity
	StartOnCreation bool            `json:"startOnCreation" default:"true" doc:"Whether it starts when it is created. A later edit or import neither starts nor stops it."`
	Desired         string          `json:"desired" enum:"started,stopped" doc:"In a file: each import starts or stops it to match. It outranks startOnCreation, and is not stored."`
	Replicas        int             `json:"replicas" default:"1" min:"1" max:"256" doc:"Consumers that share its messages, spread over the workers."`
	MaxReplicas     int             `json:"maxReplicas" min:"1" max:"256" doc:"The fleet adds replicas up to this while they fall behind, and removes them down to replicas when they are idle. Left out, it adds none."`
	WorkerSelector  Labels          `json:"workerSelector" doc:"Labels that a worker must have, from its --label, in order to run it."`
	Config          json.RawMessage `json:"config" doc:"Its broker, handler and delivery, merged over the configurations in $ref."`
}

// Subscriber is a subscriber as written.
type Subscriber struct {
	// ID is its FullID.
	ID              string
	StartOnCreation bool
	// MaxReplicas is 0 unless the fleet is to scale it.
	Replicas, MaxReplicas int
	WorkerSelector        Labels
	// Desired says whether an import is to leave it started. It is nil if the file does not care.
	Desired *bool
	// References are the full ids of the configurations in $ref, in order.
	References []string
	// ofDefault says for each reference whether it names the default namespace.
	ofDefault []bool

	document object
	// pinned is what the subscriber that it replaces had of its own.
	pinned object
	// problems are those outside config, which Accept reports with the rest.
	problems setting.Problems
	compared comparison
}

// ParseSubscriber reads JSON from a user, who addresses it by a FullID. One that
// has no id gets a random one. Accept checks the rest. The error is a
// setting.Problems.
func ParseSubscriber(data []byte, addressed string) (*Subscriber, error) {
	document, err := parseObject(data)
	if err != nil {
		return nil, err
	}
	namespace, addressed := SplitFullID(addressed)
	if document["id"] == nil && addressed == "" {
		addressed = strings.ToLower(rand.Text()[:20])
	}
	s, problems := newSubscriber(document, addressed)
	s.PlaceIn(namespace)
	return s, problems.Err()
}

// StoredSubscriber reads what JSON gave for an accepted subscriber.
func StoredSubscriber(data json.RawMessage) (*Subscriber, error) {
	document, err := readStored(data)
	if err != nil {
		return nil, err
	}
	s, _ := newSubscriber(document, "")
	return s, nil
}

// newSubscriber returns only the problems of the id.
func newSubscriber(document object, addressed string) (*Subscriber, setting.Problems) {
	delete(document, "state")
	id, problems := ensureID(document, addressed)
	s := &Subscriber{ID: id, document: document}

	var fields subscriberFields
	outer := maps.Clone(document)
	delete(outer, "config")
	s.problems = append(setting.DecodeValue(outer, &fields), selectorNulls(document)...)
	s.StartOnCreation, s.Replicas = fields.StartOnCreation, fields.Replicas
	s.MaxReplicas, s.WorkerSelector = fields.MaxReplicas, fields.WorkerSelector
	s.problems.Nest("workerSelector", s.WorkerSelector.Problems())
	if s.MaxReplicas > 0 && s.MaxReplicas < s.Replicas {
		s.problems.Add("maxReplicas", "is %d, and must be at least replicas, which is %d", s.MaxReplicas, s.Replicas)
	}
	if delete(document, "desired"); fields.Desired != "" {
		s.StartOnCreation = fields.Desired == "started"
		s.Desired = new(s.StartOnCreation)
	}
	if config := document["config"]; config == nil {
		s.problems.Add("config", "is required")
	} else if s.config() == nil {
		s.problems.Add("config", "%s", setting.Mismatch("an object", config))
	}
	s.readReferences()
	return s, problems
}

func (s *Subscriber) config() object { return objectAt(s.document, "config") }

func (s *Subscriber) readReferences() {
	written := s.config()["$ref"]
	items, isList := written.([]any)
	if !isList && written != nil {
		items = []any{written}
	}
	if len(items) > MaxReferences {
		s.problems.Add("config.$ref", "has %d references; the limit is %d", len(items), MaxReferences)
		items = nil
	}
	for i, item := range items {
		text, _ := item.(string)
		text, ofDefault := strings.CutPrefix(strings.TrimPrefix(text, "#"), sharedPrefix)
		id, found := strings.CutPrefix(text, referencePrefix)
		if !found || !ValidID(id) {
			s.problems.Add(itemPath("config.$ref", i), "must be text of the form %sID, or %s%[1]sID for a shared one", referencePrefix, sharedPrefix)
			continue
		}
		s.References, s.ofDefault = append(s.References, id), append(s.ofDefault, ofDefault)
	}
}

// AcceptOptions are what a subscriber is accepted against.
type AcceptOptions struct {
	// Configurations holds, by id, at least those that it references and that
	// exist. A nil one exists, but is itself not valid.
	Configurations map[string]*Configuration
	// FormerConfig is the deduced config of the subscriber that it replaces.
	FormerConfig json.RawMessage
	// DropInherited leaves out of it what equals the inherited value.
	DropInherited bool
	Keys          *Keyring
	// Confinement is that of its namespace. Nil allows everything.
	Confinement *Confinement
}

// Deduced is an accepted subscriber, with its secrets sealed, and what follows
// from it.
type Deduced struct {
	*Subscriber
	// Config is its config merged with its references: what Load takes.
	Config json.RawMessage
	Needs  []Need

	// former is the FormerConfig that it was accepted with.
	merged, former fragment
}

// Accept checks a parsed or stored subscriber and deduces its config. It returns
// nil with no problems if only a configuration that it references is at fault.
func (s *Subscriber) Accept(in AcceptOptions) (*Deduced, setting.Problems) {
	problems := slices.Clone(s.problems)
	if s.config() == nil {
		return nil, problems
	}
	namespace := NamespaceOf(s.ID)
	in.Keys = in.Keys.in(namespace)
	accepted := *s
	accepted.document, accepted.compared = clone(s.document), in.Keys.comparison()
	inherited, complete, unknown := s.inherit(in.Configurations)
	problems = append(problems, unknown...)

	own, misspelled := accepted.own()
	problems.Nest("config", misspelled)
	stored, err := readStored(in.FormerConfig)
	if err != nil {
		return nil, problem("", "%s", err)
	}
	former, _ := normalise(stored)
	merged := merge(inherited, own)
	problems.Nest("config", seal(accepted.config(), former.values, merged.values, in.Keys))
	if !sameValue(accepted.document, s.document) {
		own, _ = accepted.own()
		merged = merge(inherited, own)
	}
	if !complete {
		_, invalid := checkRevealed(own.values, in.Keys, checkFragment)
		problems.Nest("config", own.respell(invalid, s.config()))
		return nil, problems
	}
	if in.DropInherited && subtract(own.values, s.unpinned(inherited.values), configOutline()) {
		rest := own.shown()
		rest["$ref"] = s.config()["$ref"]
		accepted.document["config"] = rest
		own, _ = accepted.own()
		merged = merge(inherited, own)
	}

	problems.Nest("config", checkOwnSecrets(own.values, namespace, problems))
	if namespace != DefaultNamespace {
		// A deduced read, which may be sent back, names its own files in full.
		renameFiles(accepted.config(), func(name string) string { return strings.TrimPrefix(name, namespace+"/") })
		problems.Nest("config", s.checkSharedSecrets(in.Configurations, merged.values))
	}
	var plan *Plan
	needs, invalid := checkRevealed(merged.values, in.Keys, func(config object) (invalid setting.Problems) {
		plan, invalid = decodePlan(config)
		return invalid
	})
	inBroker := func(p setting.Problem) bool { return section(p.Path) == "brokerConfig" }
	if plan.Broker != nil && !slices.ContainsFunc(invalid, inBroker) {
		problems = append(problems, plan.checkSharing(s.Replicas, s.MaxReplicas)...)
	}
	if in.Confinement != nil {
		problems = append(problems, in.Confinement.checkSelector(s.WorkerSelector)...)
	}
	if len(invalid) == 0 && in.Confinement != nil {
		invalid = in.Confinement.check(plan, merged.values)
	}
	problems.Nest("config", own.respell(invalid, s.config()))
	if len(problems) > 0 {
		return nil, problems
	}
	deduced := &Deduced{Subscriber: &accepted, Needs: plan.needs(merged.values, append(needs, s.placementNeeds()...)), merged: merged, former: former}
	if deduced.Config = encode(merged.shown()); len(deduced.Config) > MaxDocumentBytes {
		return nil, problem("config", "has %d bytes once merged and sealed; the limit is %d", len(deduced.Config), MaxDocumentBytes)
	}
	return deduced, nil
}

// KeepPinsOf has DropInherited spare each value that former had of its own already.
func (s *Subscriber) KeepPinsOf(former *Subscriber) {
	own, _ := former.own()
	s.pinned = own.values
}

func (s *Subscriber) unpinned(inherited object) object {
	rest := clone(inherited)
	subtract(rest, s.pinned, configOutline())
	return rest
}

func (s *Subscriber) own() (fragment, setting.Problems) {
	own, problems := normalise(s.config())
	delete(own.values, "$ref")
	if namespace := NamespaceOf(s.ID); namespace != DefaultNamespace {
		qualifyFiles(own.values, namespace)
	}
	return own, problems
}

// inherit merges the references. It is complete if all of them could be.
func (s *Subscriber) inherit(configurations map[string]*Configuration) (inherited fragment, complete bool, problems setting.Problems) {
	var fragments []fragment
	namespace := NamespaceOf(s.ID)
	for i, id := range s.References {
		if c, exists := configurations[id]; !exists || c != nil && !c.VisibleIn(namespace) {
			// One that is not shared with it gets the same answer as one that does not exist.
			problems.Add(itemPath("config.$ref", i), "there is no configuration %q; a subscriber can reference only existing configurations, of its namespace or shared with it",
				NameIn(namespace, id))
		} else if c != nil {
			fragments = append(fragments, c.fragmentFor(namespace))
		}
	}
	malformed := slices.ContainsFunc(s.problems, func(p setting.Problem) bool { return strings.HasPrefix(p.Path, "config.$ref") })
	return merge(fragments...), len(fragments) == len(s.References) && !malformed, problems
}

func normaliseStored(config json.RawMessage) (object, error) {
	stored, err := readStored(config)
	normal, _ := normalise(stored)
	return normal.values, err
}

// JSON is the subscriber as written. It is fit to store only once accepted.
func (s *Subscriber) JSON() json.RawMessage { return encode(s.document) }

// Masked is the subscriber as written, as reads show it. state may be nil.
func (s *Subscriber) Masked(state json.RawMessage) json.RawMessage {
	return show(clone(s.document), state)
}

// MaskedWith is the subscriber as a deduced read shows it. state may be nil.
func (s *Subscriber) MaskedWith(deducedConfig, state json.RawMessage) (json.RawMessage, error) {
	config, err := readStored(deducedConfig)
	if err != nil {
		return nil, err
	}
	return s.maskedWith(config, state), nil
}

// MaskedAround shows former and d as deduced reads do before and after the one replaces the other.
func (d *Deduced) MaskedAround(former *Subscriber) (before, after json.RawMessage) {
	return former.maskedWith(d.former.shown(), nil), d.maskedWith(d.merged.shown(), nil)
}

func (s *Subscriber) maskedWith(config object, state json.RawMessage) json.RawMessage {
	if references := s.config()["$ref"]; references != nil {
		config["$ref"] = references
	}
	document := maps.Clone(s.document)
	document["config"] = config
	return show(document, state)
}

func show(document object, state json.RawMessage) json.RawMessage {
	subscriberOutline().rewriteSecrets(document, maskValue)
	if state != nil {
		document["state"] = state
	}
	return encode(document)
}
