// Package schemaregistry finds the schema of a message in a registry with
// Confluent's API.
package schemaregistry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"subfleet/internal/egress"
)

// ErrUnavailable is wrapped by an error that is no fault of the message.
var ErrUnavailable = errors.New("the decoder is unavailable")

const (
	maxCachedSchemas = 1000
	maxReferences    = 500
	// maxSchemaBytes bounds each reply, and a schema together with its references.
	maxSchemaBytes = 8 << 20
	fetchTimeout   = 15 * time.Second
	// faultLifetime spares the registry a request for each of many bad
	// messages, and still finds a schema that arrives late.
	faultLifetime = 5 * time.Second
)

// Document is the text of a schema, with all that it refers to.
type Document struct {
	Text string
	// References has each one after those that it refers to.
	References []Reference
}

// Reference is a schema that another refers to by Name.
type Reference struct{ Name, Text string }

// Client fetches schemas of one type, and keeps them as parsed into a T. It is
// safe for concurrent use.
type Client[T any] struct {
	web     *http.Client
	api     *sr.Client
	wanted  sr.SchemaType
	parse   func(Document) (T, error)
	schemas *lru.Cache[ID, lookup[T]]
}

// lookup is a schema, or why an id has none that can be used.
type lookup[T any] struct {
	schema  T
	fault   error
	expires time.Time
}

// Open makes no request yet.
func Open[T any](c *Config, dial egress.Dial, wanted sr.SchemaType, parse func(Document) (T, error)) (*Client[T], error) {
	tlsConfig, err := c.TLS.Config()
	if err != nil {
		return nil, err
	}
	client := &Client[T]{web: dial.HTTPClient(tlsConfig), wanted: wanted, parse: parse}
	bounded := *client.web
	bounded.Transport = boundedReplies{client.web.Transport}
	options := []sr.ClientOpt{sr.URLs(string(c.URL)), sr.HTTPClient(&bounded), sr.UserAgent("subfleet"), sr.BearerToken(string(c.BearerToken))}
	if c.Username != "" {
		options = append(options, sr.BasicAuth(c.Username, string(c.Password)))
	}
	if client.api, err = sr.NewClient(options...); err != nil {
		return nil, err
	}
	client.schemas, err = lru.New[ID, lookup[T]](maxCachedSchemas)
	return client, err
}

type boundedReplies struct{ http.RoundTripper }

func (b boundedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaBytes)
	}
	return response, err
}

// Close closes the connections to the registry.
func (c *Client[T]) Close() { c.web.CloseIdleConnections() }

// Probe asks for a schema that cannot exist. Only a registry that takes the
// credentials answers with its own code for that.
func Probe(ctx context.Context, c *Config, dial egress.Dial) error {
	client, err := Open(c, dial, sr.TypeJSON, func(d Document) (Document, error) { return d, nil })
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.fetch(ctx, ID{number: math.MaxInt32}); errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil
}

// Schema returns the schema with that id.
func (c *Client[T]) Schema(ctx context.Context, id ID) (T, error) {
	found, cached := c.schemas.Get(id)
	if cached && (found.fault == nil || time.Until(found.expires) > 0) {
		return found.schema, found.fault
	}
	document, err := c.fetch(ctx, id)
	if errors.Is(err, ErrUnavailable) {
		return found.schema, err
	}
	if found = (lookup[T]{expires: time.Now().Add(faultLifetime)}); err == nil {
		found.schema, err = c.parse(document)
	}
	if err != nil {
		found.fault = fmt.Errorf("schema %s: %w", id, err)
	}
	c.schemas.Add(id, found)
	return found.schema, found.fault
}

func (c *Client[T]) fetch(ctx context.Context, id ID) (document Document, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var schema sr.Schema
	if id.isGUID {
		schema, err = c.byGUID(ctx, id)
	} else if schema, err = c.api.SchemaByID(ctx, int(id.number)); err != nil {
		err = faultOf(err)
	}
	switch {
	case err != nil:
		return document, err
	case schema.Schema == "":
		return document, fmt.Errorf("%w: the schema registry's reply holds no schema; check registry.url", ErrUnavailable)
	case schema.Type != c.wanted:
		return document, fmt.Errorf("it is %s, not %s", schema.Type, c.wanted)
	case c.wanted == sr.TypeJSON:
		return document, nil // JSON is read without its schema.
	}
	r := references{api: c.api, seen: map[sr.SchemaReference]bool{}, size: len(schema.Schema)}
	err = r.fetch(ctx, schema.References)
	return Document{schema.Schema, r.found}, err
}

// byGUID does not wait for a registry that works, and is too old to know GUIDs.
func (c *Client[T]) byGUID(ctx context.Context, id ID) (sr.Schema, error) {
	found, err := c.api.SchemaByGUID(ctx, id.String())
	if err == nil {
		return found.Schema, nil
	}
	if answer, answered := errors.AsType[*sr.ResponseError](err); answered && answer.StatusCode == http.StatusNotFound {
		if _, err = c.api.SupportedTypes(ctx); err == nil {
			return found.Schema, errNotRegistered
		}
	}
	return found.Schema, faultOf(err)
}

// references gathers what one schema refers to, at any depth.
type references struct {
	api   *sr.Client
	seen  map[sr.SchemaReference]bool
	found []Reference
	size  int
}

func (r *references) fetch(ctx context.Context, wanted []sr.SchemaReference) error {
	for _, reference := range wanted {
		if r.seen[reference] {
			continue
		}
		if r.seen[reference] = true; len(r.seen) > maxReferences || r.size > maxSchemaBytes {
			return fmt.Errorf("it has over %d references, or over %d bytes with them", maxReferences, maxSchemaBytes)
		}
		// Old messages outlive the versions that their schemas refer to.
		referred, err := r.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return fmt.Errorf("its reference %s: %w", reference.Name, faultOf(err))
		}
		r.size += len(referred.Schema.Schema)
		if err := r.fetch(ctx, referred.References); err != nil {
			return err
		}
		r.found = append(r.found, Reference{reference.Name, referred.Schema.Schema})
	}
	return nil
}

var errNotRegistered = errors.New("the registry does not have it")

// faultOf blames the message only if the registry itself says that there is no
// such schema. A bare 404 comes from a wrong URL.
func faultOf(err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	switch {
	case !answered:
		return fmt.Errorf("%w: asking the schema registry: %w", ErrUnavailable, err)
	case answer.ErrorCode >= 40401 && answer.ErrorCode <= 40403:
		return errNotRegistered
	}
	return fmt.Errorf("%w: the schema registry answered %d %.200s", ErrUnavailable, answer.StatusCode, answer.Message)
}
