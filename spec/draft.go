package spec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// Part is a piece of a config that can be tried while others have faults.
type Part string

// The parts. A fault elsewhere in delivery costs only the setting that has it.
const (
	PartBroker     Part = "brokerConfig"
	PartDecoder    Part = "decoder"
	PartKeyDecoder Part = "keyDecoder"
	PartFilter     Part = "delivery.filter"
	PartKey        Part = "delivery.key"
	PartHandler    Part = "handler"
)

var allParts = []Part{PartBroker, PartDecoder, PartKeyDecoder, PartFilter, PartKey, PartHandler}

// Use says what is done with a draft besides running its steps.
type Use struct{ Peek, Send bool }

// Draft is as much of a subscriber as is valid, for a worker to try.
type Draft struct {
	// ID is its FullID, which is random unless it is Named.
	ID       string
	Named    bool
	Replicas int
	Use
	// Seek is the position to which the saved subscriber is yet to be moved, if any.
	Seek *string `json:",omitempty"`
	// Config has masks for the handler's secrets, so no preview can show one. It has
	// the broker's connection only for a peek.
	Config json.RawMessage
	// Unmasked is Config with the handler's secrets. Without Send, it is set only if there are any.
	Unmasked json.RawMessage `json:",omitempty"`
	// Omitted are the parts that are missing or have faults.
	Omitted []Part
	// Needs are what a worker must have, apart from HandlerNeeds.
	Needs, HandlerNeeds []Need
}

// Has reports whether all the parts can be tried.
func (d *Draft) Has(parts ...Part) bool {
	return !slices.ContainsFunc(parts, func(part Part) bool { return slices.Contains(d.Omitted, part) })
}

// Name is ID, unless that is random.
func (d *Draft) Name() string {
	if d.Named {
		return d.ID
	}
	// No subscriber can have this id.
	return FullID(NamespaceOf(d.ID), "-unnamed")
}

// Masked is the broker of a peek and the handler of a send, as reads show them.
func (d *Draft) Masked() (json.RawMessage, error) {
	config, err := readStored(d.Config)
	maps.DeleteFunc(config, func(name string, _ any) bool {
		return !(d.Peek && partOf(name) == PartBroker || d.Send && partOf(name) == PartHandler)
	})
	return encode(masked(config, configOutline())), err
}

// ParseDraft is ParseSubscriber for a document that may be half written. A fault
// of its id is left for Draft to report.
func ParseDraft(data []byte, namespace string) (s *Subscriber, named bool, err error) {
	document, err := parseObject(data)
	if err != nil {
		return nil, false, err
	}
	var ofID setting.Problems
	if document["id"] != nil {
		_, ofID = ensureID(document, "")
	}
	if named = document["id"] != nil && len(ofID) == 0; !named {
		delete(document, "id")
	}
	if s, err = ParseSubscriber(encode(document), FullID(namespace, "")); err != nil {
		return nil, false, err
	}
	s.problems = append(ofID, s.problems...)
	return s, named, nil
}

// OnlyNames reports whether the document has nothing but an id.
func (s *Subscriber) OnlyNames() bool { return len(s.document) == 1 }

// Draft checks the subscriber as Accept does, and keeps the parts that have no
// fault. Problems that do not concern the use, such as the lack of a handler that
// is not called, are only remarks.
func (s *Subscriber) Draft(in AcceptOptions, use Use) (d *Draft, faults, remarks setting.Problems) {
	d = &Draft{ID: s.ID, Replicas: max(s.Replicas, 1), Use: use}
	_, problems := s.Accept(in)
	keys := in.Keys.in(NamespaceOf(s.ID))
	config, foreign, merged := s.mergeAnyway(in, keys)
	if !merged {
		d.Omitted = allParts
	}
	noHandler := merged && config["handler"] == nil
	d.omit(config, problems)
	// Accept may leave these out once it has another reason to refuse, which would not stop a draft.
	foreign = slices.DeleteFunc(foreign, func(p setting.Problem) bool { return !d.Has(partOf(pathInConfig(p.Path))) })
	problems = append(problems, foreign...)
	d.omit(config, foreign)
	if len(problems) > 0 && in.Confinement != nil {
		// Accept asks what is allowed only of a document that is otherwise valid.
		var refused setting.Problems
		plan, _ := checkDraft(config, keys)
		refused.Nest("config", in.Confinement.check(plan, config))
		problems = append(problems, refused...)
		d.omit(config, refused)
	}
	for _, p := range problems {
		if part := partOf(pathInConfig(p.Path)); part == PartBroker && !use.Peek || part == PartHandler && noHandler && !use.Send {
			remarks = append(remarks, p)
		} else {
			faults = append(faults, p)
		}
	}
	d.prepare(config, keys)
	if d.Needs = append(d.Needs, s.placementNeeds()...); in.Confinement != nil {
		d.Needs = append(d.Needs, in.Confinement.WorkerSelector.Needs(NeedNamespaceLabel)...)
	}
	return d, faults, remarks
}

// mergeAnyway returns the merged and sealed config whatever its faults, or an empty one
// if there is none. foreign are its uses of other namespaces' secrets.
func (s *Subscriber) mergeAnyway(in AcceptOptions, keys *Keyring) (config object, foreign setting.Problems, merged bool) {
	inherited, complete, _ := s.inherit(in.Configurations)
	former, err := normaliseStored(in.FormerConfig)
	if !complete || err != nil || s.config() == nil {
		return object{}, nil, false
	}
	sealed := *s
	sealed.document = clone(s.document)
	own, _ := sealed.own()
	_ = seal(sealed.config(), former, merge(inherited, own).values, keys) // Accept has reported its problems.
	own, _ = sealed.own()
	foreign.Nest("config", checkOwnSecrets(own.values, NamespaceOf(s.ID), nil))
	return merge(inherited, own).values, foreign, true
}

// pathInConfig is the normal path of a problem inside config, or "" for one outside.
func pathInConfig(path string) string {
	if inner, inside := strings.CutPrefix(path, "config."); inside {
		return normalPath(inner)
	}
	return ""
}

func partOf(path string) Part {
	for _, part := range allParts {
		if _, inside := below(path, string(part)); inside {
			return part
		}
	}
	switch section(path) {
	case "factory":
		return PartBroker
	case "adeliaPgm", "adeliaPoolName":
		return PartHandler
	}
	return ""
}

// omit takes out of config whatever has a problem.
func (d *Draft) omit(config object, problems setting.Problems) {
	for _, p := range problems {
		path := pathInConfig(p.Path)
		if part := partOf(path); part == "" {
			names := strings.SplitN(path, ".", 3)
			take(config, withoutIndex(strings.Join(names[:min(len(names), 2)], ".")))
		} else if d.Has(part) {
			d.Omitted = append(d.Omitted, part)
			take(config, string(part))
		}
	}
	if config["handler"] == nil {
		// A plan always has one. This one needs nothing, and is never shown.
		config["handler"] = object{"log": object{}}
	}
}

// prepare leaves in config only the secrets that the use needs.
func (d *Draft) prepare(config object, keys *Keyring) {
	if !d.Peek {
		take(config, "brokerConfig.brokerConnection")
	}
	// Records of ids that came from samples would make the subscriber pass over real messages.
	for _, settings := range objectAt(config, "handler") {
		if settings, isObject := settings.(object); isObject {
			delete(settings, "exactlyOnce")
		}
	}
	bare := maps.Clone(config)
	bare["handler"] = object{"log": object{}}
	_, d.Needs = checkDraft(bare, keys)

	shown := maps.Clone(config)
	shown["handler"] = maskedHandler(config)
	d.Config = encode(shown)
	if unmasked := encode(config); d.Send || !bytes.Equal(unmasked, d.Config) {
		d.Unmasked = unmasked
	}
	_, needs := checkDraft(config, keys)
	d.HandlerNeeds = slices.DeleteFunc(needs, func(need Need) bool {
		// A preview does not start the program.
		return slices.Contains(d.Needs, need) || !d.Send && strings.HasPrefix(need, NeedProgram)
	})
}

// maskedHandler is the handler as a read shows it, with masks for secret files too.
func maskedHandler(config object) any {
	only := clone(object{"handler": config["handler"]})
	var files []string
	configOutline().rewriteSecrets(only, func(isURL bool, path string, value any) any {
		if text, isText := maskValue(isURL, path, value).(string); isText {
			return text
		}
		files = append(files, path)
		return setting.Mask
	})
	replaceUnreadableURLs(only, files)
	return only["handler"]
}

// checkDraft decodes what an API node can read of a config whose faults are known.
func checkDraft(config object, keys *Keyring) (plan *Plan, needs []Need) {
	ofSecrets, _ := checkRevealed(config, keys, func(revealed object) setting.Problems {
		plan, _ = decodeDraft(revealed)
		return nil
	})
	return plan, plan.needs(config, ofSecrets)
}

func decodeDraft(config object) (*Plan, setting.Problems) {
	plan, problems := decodePlan(config)
	if plan.Broker == nil {
		plan.Broker = &noBroker{}
	}
	return plan, problems
}

// Load readies the draft to be tried. shown is for previews. unmasked has the handler's
// secrets, and is nil if it has none and no calls are made.
func (d *Draft) Load(secrets Secrets) (shown, unmasked *Plan, err error) {
	if shown, err = d.load(d.Config, secrets, false); err == nil && d.Unmasked != nil && d.Has(PartHandler) {
		unmasked, err = d.load(d.Unmasked, secrets, true)
	}
	return shown, unmasked, err
}

// load judges only the parts that have their secrets, since a secret file may hold anything.
func (d *Draft) load(stored json.RawMessage, secrets Secrets, unmasked bool) (*Plan, error) {
	config, err := readStored(stored)
	if err != nil {
		return nil, err
	}
	opened := reveal(config, secrets)
	plan, invalid := decodeDraft(config)
	plan.Secrets = opened.scrubber
	invalid = slices.DeleteFunc(invalid, func(p setting.Problem) bool {
		part := partOf(p.Path)
		return part == "" || part == PartBroker && !d.Peek || part == PartHandler && !unmasked
	})
	var problems setting.Problems
	problems.Nest("config", scrubbed(append(opened.unreadable, invalid...), opened.scrubber))
	return plan, problems.Err()
}

// noBroker stands for the broker of a draft that names none.
type noBroker struct{}

var errNoBroker = errors.New("the subscriber names no broker")

func (*noBroker) Traits() drivers.Traits { return drivers.Traits{} }

func (*noBroker) Subscribe(context.Context, drivers.Subscription) (drivers.Consumer, error) {
	return nil, errNoBroker
}

func (*noBroker) Probe(context.Context, drivers.Subscription) (string, error) { return "", errNoBroker }
