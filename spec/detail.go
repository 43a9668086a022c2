package spec

import (
	"encoding/json"
	"strings"

	"subfleet/internal/setting"
)

// Detail is how much of its URLs and private settings a document shows. Secrets are masked at each.
type Detail int

const (
	// HostsOnly shows a URL's scheme and host, and no private setting, for those who may not edit them.
	HostsOnly Detail = iota
	// WholeURLs shows all of a URL but its credentials.
	WholeURLs
)

// Subscriber cuts a subscriber, as a read or the audit log has it, down to this detail.
func (d Detail) Subscriber(document json.RawMessage) (json.RawMessage, error) {
	return d.apply(document, subscriberOutline(), "")
}

// Configuration does the same for a configuration.
func (d Detail) Configuration(document json.RawMessage) (json.RawMessage, error) {
	return d.apply(document, configOutline(), "")
}

// BusClient does the same for a client of the bus.
func (d Detail) BusClient(document json.RawMessage) (json.RawMessage, error) {
	return d.apply(document, &outline{fields: map[string]*outline{"address": urlOutline}}, "")
}

// Origin does the same for one value of a config.
func (d Detail) Origin(origin Origin) (_ Origin, err error) {
	origin.Value, err = d.apply(origin.Value, configOutline().at(origin.Path), origin.Path)
	return origin, err
}

// Differences does the same for the changes of a subscriber, a configuration or a client.
func (d Detail) Differences(differences []Difference) (shown []Difference, err error) {
	for _, difference := range differences {
		path := strings.TrimPrefix(difference.Path, "config.")
		at := configOutline().at(path)
		if difference.Path == "address" {
			at = urlOutline
		}
		if difference.Before, err = d.apply(difference.Before, at, path); err != nil {
			return nil, err
		}
		if difference.After, err = d.apply(difference.After, at, path); err != nil {
			return nil, err
		}
		shown = append(shown, difference)
	}
	return shown, nil
}

var urlOutline = &outline{kinds: 1 << setting.KindURL}

// URL does the same for one URL.
func (d Detail) URL(address string) string {
	if d == HostsOnly {
		return setting.URL(address).SchemeAndHost()
	}
	return setting.URL(address).String()
}

func (d Detail) apply(shown json.RawMessage, at *outline, path string) (json.RawMessage, error) {
	if shown == nil {
		return nil, nil
	}
	// The value need not be an object, as a stored document is.
	wrapped, err := readStored(encode(object{"value": shown}))
	if err != nil {
		return nil, err
	}
	if d == HostsOnly {
		wrapped["value"] = hidePrivate(wrapped["value"], path)
	}
	return encode(at.rewriteSecrets(wrapped["value"], func(isURL bool, _ string, value any) any {
		if address, isText := value.(string); isText && isURL {
			return d.URL(address)
		}
		return value
	})), nil
}
