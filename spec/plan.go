package spec

import (
	"subfleet/drivers"
	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message/decoders"
)

// Plan is a subscriber's merged config, decoded and checked, ready to run.
type Plan struct {
	Factory drivers.Factory
	Broker  drivers.Config
	Kind    handlers.Kind
	Handler handlers.Config
	// KeyDecoder reads keys as Decoder reads bodies.
	Decoder, KeyDecoder decoders.Config
	// Delivery has every default filled in, the handler's own among them.
	Delivery Delivery
	// Secrets cleans errors and answers of every secret in the config.
	Secrets setting.Scrubber

	// Confinement is that of its namespace, which a worker adds. The default namespace has none.
	Confinement *Confinement
	// common is the settings outside the broker and the handler, as they were written.
	common configFields
}

// Need is something that a worker must have in order to run a subscriber.
// Subscribers store their needs and workers their abilities in this form.
type Need = string

// Version is the newest document format that this release understands. A
// subscriber needs only the version of the newest setting that it uses, so older
// workers go on running what they can honour; see setting.VersionOf.
const Version = 2

// Prefixes of needs; the rest of a need is a name.
const (
	NeedVersion = "version:"
	NeedFactory = "factory:"
	NeedHandler = "handler:"
	NeedProgram = "program:"
	NeedPool    = "pool:"
	NeedSecret  = "secret:"
	NeedKey     = "key:"
	// The rest of these is KEY=VALUE. The database adds those of a namespace's selector.
	NeedLabel          = "label:"
	NeedNamespaceLabel = "namespaceLabel:"
)

// NeedNamespaces is the need that the database adds to all work outside the default namespace.
const NeedNamespaces Need = "feature:namespaces"
