package spec

import (
	"encoding/json"
	"strconv"
	"strings"

	"subfleet/drivers"
	brokers "subfleet/drivers/registry"
	"subfleet/handlers"
	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
	"subfleet/message/decoders"
	"subfleet/message/expression"
)

// configFields is a normalised config. What brokerConfig and handler hold
// depends on the broker and the kind.
type configFields struct {
	References     []string        `json:"$ref" doc:"Configurations to merge, from left to right, each as /configurations/ID."`
	Factory        factoryFields   `json:"factory" doc:"The kind of broker."`
	BrokerConfig   json.RawMessage `json:"brokerConfig" doc:"The broker's settings: brokerConnection and subscribeTopic."`
	Decoder        decoders.Config `json:"decoder" doc:"How message bodies are read."`
	KeyDecoder     decoders.Config `json:"keyDecoder" since:"2" doc:"How message keys are read, for jsonKey in expressions."`
	Handler        json.RawMessage `json:"handler" doc:"What is done with each message: exactly one kind of handler."`
	AdeliaPoolName string          `json:"adeliaPoolName" doc:"The sql handler's default pool. A program receives it in its start event."`
	Delivery       Delivery        `json:"delivery" doc:"How messages are ordered, batched and retried."`
}

type factoryFields struct {
	ID string `json:"id" doc:"The broker's id, such as kafka, or the name of its AMBSS factory class."`
}

// decodeFunc is setting.DecodeValue or setting.CheckFragment.
type decodeFunc func(value, into any) setting.Problems

// decodePlan decodes a merged config whose secrets are text. The plan has a
// Broker and a Handler, valid or not, if the config names known ones.
func decodePlan(config object) (*Plan, setting.Problems) {
	fields, factory, problems := decodeCommon(config, setting.DecodeValue)
	plan := &Plan{Factory: factory, Decoder: fields.Decoder, KeyDecoder: fields.KeyDecoder, Delivery: fields.Delivery}
	plan.common = fields
	if factory.NewConfig != nil {
		plan.Broker = factory.NewConfig()
		problems.Nest("brokerConfig", setting.DecodeValue(config["brokerConfig"], plan.Broker))
	} else if valueAt(config, "factory.id") == nil {
		problems.Add("factory.id", "is required: one of %s", strings.Join(factoryIDs(), ", "))
	}

	for kind, pool := range map[string]string{"program": "adeliaPoolName", "sql": "pool"} {
		if settings := objectAt(config, "handler."+kind); settings != nil && settings[pool] == nil && fields.AdeliaPoolName != "" {
			settings[pool] = fields.AdeliaPoolName
		}
	}
	var invalid setting.Problems
	plan.Kind, plan.Handler, invalid = decodeHandler(config["handler"], setting.DecodeValue)
	problems.Nest("handler", invalid)
	if plan.Handler != nil {
		plan.Delivery.complete(objectAt(config, "delivery"), plan.Handler.Traits())
		if name := plan.Handler.Traits().OneAtATime; name != "" && plan.Delivery.Batch != nil {
			problems.Add("handler."+plan.Kind.Name+"."+name, "needs a request for each message, so it cannot go with delivery.batch")
		}
		if why := plan.Handler.Traits().NeedsOrder; why != "" && plan.Delivery.Ordering == OrderNone {
			problems.Add("delivery.ordering", "cannot be none: %s", why)
		}
		if plan.Handler.Traits().ExactlyOnce && factory.ID != "" && !factory.Capabilities.StableIDs {
			problems.Add("handler."+plan.Kind.Name+".exactlyOnce", "needs a broker that gives a message the same id on each delivery, and %s does not", factory.Title)
		}
		if plan.Handler.Traits().KafkaInOrder && (factory.ID != "kafka" || plan.Delivery.Ordering != OrderStrict) {
			problems.Add("handler."+plan.Kind.Name, "needs the factory kafka and delivery.ordering strict, since it knows a repeat by its offset")
		}
	} else if len(invalid) == 0 {
		problems.Add("handler", "is required: one of %s, with its settings or {}", strings.Join(handlerKinds(), ", "))
	}
	return plan, problems
}

// checkFragment finds the faults of a partial config that no merge could mend.
func checkFragment(config object) setting.Problems {
	_, factory, problems := decodeCommon(config, setting.CheckFragment)
	problems.Nest("brokerConfig", checkAnyBroker(config["brokerConfig"], factory, func(f drivers.Factory) any { return f.NewConfig() }))
	_, _, invalid := decodeHandler(config["handler"], setting.CheckFragment)
	problems.Nest("handler", invalid)
	if connection := valueAt(config, publishConnection); connection != nil {
		problems.Nest(publishConnection, checkAnyBroker(connection, publishFactory(config), func(f drivers.Factory) any {
			if f.NewTarget == nil {
				return &struct{}{}
			}
			return f.NewTarget()
		}))
	}
	return problems
}

func publishFactory(config object) drivers.Factory {
	factory, _ := FindFactory(textAt(config, "handler.publish.factory.id"))
	return factory
}

// checkAnyBroker checks value for the named broker or, if there is none, for
// the one that it fits best.
func checkAnyBroker(value any, named drivers.Factory, settings func(drivers.Factory) any) (fewest setting.Problems) {
	if named.ID != "" {
		return setting.CheckFragment(value, settings(named))
	}
	for _, factory := range brokers.All {
		problems := setting.CheckFragment(value, settings(factory))
		if len(problems) == 0 {
			return nil
		}
		if fewest == nil || distance(problems) < distance(fewest) {
			fewest = problems
		}
	}
	return fewest
}

// distance says how badly settings fit a broker. A field that the broker lacks
// weighs more than a misspelling or a bad value.
func distance(problems setting.Problems) (weight int) {
	for _, p := range problems {
		if weight++; p.Code == setting.UnknownField {
			weight++
		}
	}
	return weight
}

func decodeCommon(config object, decode decodeFunc) (fields configFields, factory drivers.Factory, problems setting.Problems) {
	problems = decode(config, &fields)
	if id, isText := valueAt(config, "factory.id").(string); isText {
		var known bool
		if factory, known = FindFactory(id); !known {
			problems.Add("factory.id", "%s", setting.Unknown("factory "+strconv.Quote(setting.Shorten(id)), id, factoryIDs()))
		}
	}
	problems.Nest("delivery", fields.Delivery.check(objectAt(config, "delivery")))
	return fields, factory, problems
}

// decodeHandler returns no Config if value names no known kind of handler.
func decodeHandler(value any, decode decodeFunc) (handlers.Kind, handlers.Config, setting.Problems) {
	named, isObject := value.(object)
	names := sortedNames(named)
	switch {
	case value != nil && !isObject:
		return handlers.Kind{}, nil, problem("", "%s", setting.Mismatch("an object such as {log: {}}", value))
	case len(names) == 0:
		return handlers.Kind{}, nil, nil
	case len(names) > 1:
		return handlers.Kind{}, nil, problem("", "must be exactly one of %s; it has %s",
			strings.Join(handlerKinds(), ", "), setting.Shorten(strings.Join(names, " and ")))
	}
	kind, known := kinds.Find(names[0])
	if !known {
		return kind, nil, problem(names[0], "%s", setting.Unknown("kind of handler", names[0], handlerKinds()))
	}
	config := kind.NewConfig()
	var problems setting.Problems
	problems.Nest(kind.Name, decode(named[kind.Name], config))
	return kind, config, problems
}

// check holds the rules that tags cannot express. given is what the user wrote.
func (d *Delivery) check(given object) (problems setting.Problems) {
	compile := func(path, text string, gives expression.Type) {
		if text == "" {
			return
		}
		if _, err := expression.Compile(text, gives); err != nil {
			problems.Add(path, "%s", err)
		}
	}
	compile("key", d.Key, expression.Key)
	compile("filter", d.Filter, expression.Bool)
	problems.Nest("retry", d.Retry.checkSchedule(objectAt(given, "retry")))
	both := valueAt(given, "retry.backoff") != nil && valueAt(given, "retry.maxBackoff") != nil
	if both && d.Retry.MaxBackoff > 0 && d.Retry.MaxBackoff < d.Retry.Backoff {
		problems.Add("retry.maxBackoff", "must be at least retry.backoff, %s", d.Retry.Backoff)
	}
	return problems
}

// complete fills in the defaults that depend on other settings.
func (d *Delivery) complete(given object, handler handlers.Traits) {
	switch {
	case d.Ordering == OrderStrict:
		d.Concurrency = 1
	case d.Concurrency == 0 && handler.Concurrency > 0:
		d.Concurrency = handler.Concurrency
	case d.Concurrency == 0:
		d.Concurrency = DefaultConcurrency
	}
	if handler.BatchMessages > 0 && valueAt(given, "batch.maxMessages") == nil {
		if d.Batch == nil {
			d.Batch = &Batch{}
			_ = setting.DecodeValue(nil, d.Batch) // Defaults are valid.
		}
		d.Batch.MaxMessages = handler.BatchMessages
	}
	if handler.BatchBytes > 0 && valueAt(given, "batch.maxBytes") == nil {
		d.Batch.MaxBytes = setting.ByteSize(handler.BatchBytes)
	}
	if handler.HoldsRefused && valueAt(given, "retry.onRejected") == nil {
		d.Retry.OnRejected = "retry"
	}
	if handler.HoldsRefused && valueAt(given, "retry.onExhausted") == nil {
		d.Retry.OnExhausted = "block"
	}
	// A default must not undercut what the user set.
	if valueAt(given, "retry.maxBackoff") == nil {
		d.Retry.MaxBackoff = max(d.Retry.MaxBackoff, d.Retry.Backoff)
	}
	d.Retry.Backoff = min(d.Retry.Backoff, d.Retry.MaxBackoff)
}

// checkSharing refuses what would break the chosen order: several replicas, or
// a cut-off owner that goes on beside its successor.
func (p *Plan) checkSharing(replicas, maxReplicas int) (problems setting.Problems) {
	traits, ordering := p.Broker.Traits(), p.Delivery.Ordering
	obstacle := ""
	switch {
	case traits.Sharing == drivers.Exclusive && traits.Unsharable != "":
		obstacle = "with these settings " + p.Factory.Title + " does not share messages out; see " + traits.Unsharable
	case traits.Sharing == drivers.Exclusive:
		obstacle = p.Factory.Title + " does not share messages out"
	case traits.Sharing == drivers.ByMessage && ordering != OrderNone:
		obstacle = p.Factory.Title + " gives any message to any consumer, so no order would hold; set delivery.ordering to none"
	}
	if p.Delivery.OnDatabaseLoss == "continue" && obstacle != "" {
		problems.Add("config.delivery.onDatabaseLoss", "cannot be continue, since two workers may then consume at once: %s", obstacle)
	}
	switch {
	case obstacle != "":
	case ordering == OrderStrict:
		obstacle = "strict ordering allows one call at a time; set delivery.ordering to key or none"
	case ordering == OrderByKey && p.Delivery.Key != "":
		obstacle = "replicas keep the order of a partition, and one delivery.key may span several; remove it, or set delivery.ordering to none"
	}
	if replicas > 1 && obstacle != "" {
		problems.Add("replicas", "must be 1: %s", obstacle)
	}
	if obstacle == "" && (traits.NoSharedLag || !p.Factory.Capabilities.Lag) {
		obstacle = p.Factory.Title + " cannot tell the backlog of several replicas, which scaling goes by; set replicas instead"
	}
	if maxReplicas > replicas && obstacle != "" {
		problems.Add("maxReplicas", "must be left out: %s", obstacle)
	}
	return problems
}

// needs adds what a worker must have to the needs of the secrets.
func (p *Plan) needs(config object, ofSecrets []Need) []Need {
	needs := map[Need]bool{}
	traits := p.Handler.Traits()
	for _, need := range append(ofSecrets,
		NeedVersion+strconv.Itoa(p.version(config)), NeedFactory+p.Factory.ID, NeedFactory+publishFactory(config).ID,
		NeedHandler+p.Kind.Name, NeedProgram+traits.Program, NeedPool+traits.Pool,
	) {
		if _, name, _ := strings.Cut(need, ":"); name != "" {
			needs[need] = true
		}
	}
	return sortedNames(needs)
}

// version is the oldest version of the document format that can say what config does.
func (p *Plan) version(config object) int {
	version := max(setting.VersionOf(config, &p.common), setting.VersionOf(config["brokerConfig"], p.Broker),
		setting.VersionOf(valueAt(config, "handler."+p.Kind.Name), p.Handler))
	if factory := publishFactory(config); factory.NewTarget != nil {
		connection, target := valueAt(config, publishConnection), factory.NewTarget()
		_ = setting.DecodeValue(connection, target) // The handler has checked it.
		version = max(version, setting.VersionOf(connection, target))
	}
	return version
}

func factoryIDs() (ids []string) {
	for _, factory := range brokers.All {
		ids = append(ids, factory.ID)
	}
	return ids
}

func handlerKinds() (names []string) {
	for _, kind := range kinds.All {
		names = append(names, kind.Name)
	}
	return names
}
