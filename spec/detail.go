package spec

import (
	"encoding/json"
	"strings"

	"subfleet/internal/setting"
)

// Detail is how much of its URLs a document shows. Secrets are masked at each.
type Detail int

const (
	// HostsOnly shows a URL's scheme and host, for those who may not edit it.
	HostsOnly Detail = iota
	// WholeURLs shows all of a URL but its credentials.
	WholeURLs
)

// Subscriber cuts a subscriber, as a read or the audit log has it, down to this detail.
func (d Detail) Subscriber(document json.RawMessage) (json.RawMessage, error) {
	return d.apply(document, subscriberOutline())
}

// Configuration does the same for a configuration.
func (d Detail) Configuration(document json.RawMessage) (json.RawMessage, error) {
	return d.apply(document, configOutline())
}

// BusClient does the same for a client of the bus.
func (d Detail) BusClient(document json.RawMessage) (json.RawMessage, error) {
	client := &outline{}
	client.ensure("address").add(&setting.Shape{Kind: setting.KindURL})
	return d.apply(document, client)
}

// Origin does the same for one value of a config.
func (d Detail) Origin(origin Origin) (_ Origin, err error) {
	at := configOutline()
	for name := range strings.SplitSeq(origin.Path, ".") {
		at = at.field(name)
	}
	origin.Value, err = d.apply(origin.Value, at)
	return origin, err
}

// URL does the same for one URL.
func (d Detail) URL(address string) string {
	if d == HostsOnly {
		return setting.URL(address).SchemeAndHost()
	}
	return setting.URL(address).String()
}

func (d Detail) apply(shown json.RawMessage, at *outline) (json.RawMessage, error) {
	if shown == nil {
		return nil, nil
	}
	// The value need not be an object, as a stored document is.
	wrapped, err := readStored(encode(object{"value": shown}))
	if err != nil {
		return nil, err
	}
	return encode(at.rewriteSecrets(wrapped["value"], func(isURL bool, _ string, value any) any {
		if address, isText := value.(string); isText && isURL {
			return d.URL(address)
		}
		return value
	})), nil
}
