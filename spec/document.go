package spec

import (
	"encoding/json"
	"regexp"

	"subfleet/internal/setting"
)

// An id is one element of a URL's path, and safe in a shell and a log line.
const (
	idPattern = `^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.:@+~=-]*$`
	// MaxIDBytes leaves room for what brokers' names add to an id.
	MaxIDBytes = 200
)

var validID = regexp.MustCompile(idPattern)

// ValidID says whether a configuration or subscriber can have this id.
func ValidID(id string) bool { return len(id) <= MaxIDBytes && validID.MatchString(id) }

type identity struct {
	ID string `json:"id" doc:"Its name: letters, digits and _ . : @ + ~ = -, beginning with a letter, digit or _."`
}

// ensureID gives document the id that it is addressed by, unless it has one,
// and checks that.
func ensureID(document object, addressed string) (string, setting.Problems) {
	if document["id"] == nil && addressed != "" {
		document["id"] = addressed
	}
	id, isText := document["id"].(string)
	switch {
	case document["id"] == nil:
		return "", problem("id", "is required")
	case !isText:
		return "", problem("id", "%s", setting.Mismatch("text", document["id"]))
	case addressed != "" && id != addressed:
		return "", problem("id", "is %q, but the document is addressed as %q; an id cannot be changed", setting.Shorten(id), setting.Shorten(addressed))
	case !ValidID(id):
		return "", problem("id", "%q is not valid: an id has 1 to %d bytes of letters, digits and _ . : @ + ~ = -, and begins with a letter, digit or _",
			setting.Shorten(id), MaxIDBytes)
	}
	return id, nil
}

// Configuration is a named fragment of config.
type Configuration struct {
	// ID is its FullID.
	ID string
	sharing
	document object
	// fragment is set once the configuration is accepted or stored.
	fragment fragment
	compared comparison
}

// ParseConfiguration reads JSON from a user, who addresses it by a FullID whose id may be empty.
// Accept checks the rest. The error is a setting.Problems.
func ParseConfiguration(data []byte, addressed string) (*Configuration, error) {
	document, err := parseObject(data)
	if err != nil {
		return nil, err
	}
	namespace, addressed := SplitFullID(addressed)
	c, problems := newConfiguration(document, addressed)
	c.PlaceIn(namespace)
	return c, problems.Err()
}

func newConfiguration(document object, addressed string) (*Configuration, setting.Problems) {
	id, problems := ensureID(document, addressed)
	return &Configuration{ID: id, document: document}, problems
}

// StoredConfiguration reads what JSON gave for an accepted configuration.
func StoredConfiguration(data json.RawMessage) (*Configuration, error) {
	document, err := readStored(data)
	if err != nil {
		return nil, err
	}
	c := &Configuration{ID: textAt(document, "id"), document: document}
	_ = c.normalise() // It had no problems when it was stored.
	return c, nil
}

func (c *Configuration) normalise() (problems setting.Problems) {
	c.fragment, problems = normalise(c.document)
	delete(c.fragment.values, "id")
	return append(problems, c.readSharing()...)
}

// Accept checks a parsed configuration, and returns it with its secrets sealed.
// former is the one that it replaces, or nil.
func (c *Configuration) Accept(former *Configuration, keys *Keyring) (*Configuration, setting.Problems) {
	accepted := &Configuration{ID: c.ID, document: clone(c.document), compared: keys.comparison()}
	keys = keys.in(NamespaceOf(c.ID))
	problems := accepted.normalise()
	if accepted.fragment.values["$ref"] != nil {
		problems.Add("$ref", "a configuration cannot reference another; list both in the subscriber's $ref")
	}
	if former == nil {
		former = &Configuration{}
	}
	problems = append(problems, seal(accepted.document, former.fragment.values, accepted.fragment.values, keys)...)
	_ = accepted.normalise() // Its problems are noted above.
	problems = append(problems, checkOwnSecrets(accepted.fragment.values, keys.namespace, problems)...)
	if size := len(accepted.JSON()); size > MaxDocumentBytes {
		problems.Add("", "it has %d bytes once sealed; the limit is %d", size, MaxDocumentBytes)
	}
	_, invalid := checkRevealed(accepted.fragment.values, keys, checkFragment)
	return accepted, append(problems, accepted.fragment.respell(invalid, accepted.document)...)
}

// JSON is the configuration as written. It is fit to store only once accepted.
func (c *Configuration) JSON() json.RawMessage { return encode(c.document) }

// Masked is the configuration as written, as reads show it.
func (c *Configuration) Masked() json.RawMessage { return c.MaskedIn(NamespaceOf(c.ID)) }

// MaskedIn is Masked, but does not tell a namespace which others it is shared with, or the paths of URLs.
func (c *Configuration) MaskedIn(namespace string) json.RawMessage {
	document := c.document
	if NamespaceOf(c.ID) != namespace {
		document = clone(document)
		configOutline().rewriteSecrets(document, hidePath)
		document["sharedWith"] = []string{namespace}
	}
	return encode(masked(document, configOutline()))
}

// Traits are the values that lists are filtered by. One that is not set is empty.
type Traits struct {
	FactoryID, ObjectFileName, JavaPackage, CustomObjectMapper, AdeliaPoolName string
}

// Traits finds each value in whichever spelling it was written.
func (c *Configuration) Traits() Traits {
	values := c.fragment.values
	traits := Traits{
		FactoryID:          textAt(values, "factory.id"),
		ObjectFileName:     textAt(values, "handler.program.name"),
		JavaPackage:        textAt(values, "handler.program.javaPackage"),
		CustomObjectMapper: textAt(values, "decoder.format"),
	}
	for _, path := range []string{"adeliaPoolName", "handler.program.adeliaPoolName", "handler.sql.pool"} {
		if pool := textAt(values, path); pool != "" {
			traits.AdeliaPoolName = pool
		}
	}
	return traits
}
