package decoders

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// Registry is a schema registry with Confluent's API.
type Registry struct {
	URL         setting.URL    `json:"url" required:"true" doc:"The registry's address."`
	Username    string         `json:"username" doc:"User, or API key, for Basic authentication."`
	Password    setting.Secret `json:"password" doc:"That user's password."`
	BearerToken setting.Secret `json:"bearerToken" doc:"Token for the Authorization header, in place of a user."`
	TLS         *setting.TLS   `json:"tls" doc:"Trust and client certificate for an https URL."`
}

// Check implements setting.Checker.
func (r *Registry) Check() (problems setting.Problems) {
	if address, err := r.URL.ParseHTTP(); err != nil {
		problems.Add("url", "%s", err)
	} else if r.TLS != nil && address.Scheme != "https" {
		problems.Add("tls", "needs a url that begins with https://")
	}
	if r.Username != "" && r.BearerToken != "" {
		problems.Add("bearerToken", "cannot be used together with username")
	}
	if r.Username == "" && r.Password != "" {
		problems.Add("password", "needs a username")
	}
	return problems
}

const (
	// frameSize is that of a zero byte and the schema's id.
	frameSize        = 5
	maxCachedSchemas = 1000
	maxReferences    = 500
	maxRegistryReply = 8 << 20
	registryPatience = 15 * time.Second
	// faultLifetime spares the registry a request for each of many bad
	// messages, and still finds a schema that arrives late.
	faultLifetime = 5 * time.Second
)

// lookup is a schema, or why an id has none that can be used.
type lookup struct {
	schema *avro.Schema
	// isBytes means the schema "bytes", whose bodies have no length before them.
	isBytes bool
	fault   error
	expires time.Time
}

// registered decodes bodies that begin with the id of their schema.
type registered struct {
	web     *http.Client
	client  *sr.Client
	schemas *lru.Cache[uint32, lookup]
}

func newRegistered(r *Registry, dial egress.Dial) (*registered, error) {
	config, err := r.TLS.Config()
	if err != nil {
		return nil, err
	}
	d := &registered{web: dial.HTTPClient(config)}
	bounded := *d.web
	bounded.Transport = boundedReplies{d.web.Transport}
	options := []sr.ClientOpt{sr.URLs(string(r.URL)), sr.HTTPClient(&bounded), sr.UserAgent("subfleet"), sr.BearerToken(string(r.BearerToken))}
	if r.Username != "" {
		options = append(options, sr.BasicAuth(r.Username, string(r.Password)))
	}
	if d.client, err = sr.NewClient(options...); err != nil {
		return nil, err
	}
	d.schemas, err = lru.New[uint32, lookup](maxCachedSchemas)
	return d, err
}

type boundedReplies struct{ http.RoundTripper }

func (b boundedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxRegistryReply)
	}
	return response, err
}

func (d *registered) Close() { d.web.CloseIdleConnections() }

func (d *registered) Decode(ctx context.Context, in Input) (Output, error) {
	data, err := d.decode(ctx, in.Data)
	return Output{Data: data, Type: JSONType}, err
}

func (d *registered) decode(ctx context.Context, body []byte) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	if len(body) < frameSize || body[0] != 0 {
		return nil, errors.New("the body does not begin with a zero byte and a schema id")
	}
	id := binary.BigEndian.Uint32(body[1:])
	found, cached := d.schemas.Get(id)
	if !cached || found.fault != nil && time.Until(found.expires) <= 0 {
		schema, err := d.fetch(ctx, id)
		if errors.Is(err, ErrUnavailable) {
			return nil, err
		}
		found = lookup{schema, err == nil && string(schema.Canonical()) == `"bytes"`, err, time.Now().Add(faultLifetime)}
		d.schemas.Add(id, found)
	}
	switch {
	case found.fault != nil:
		return nil, fmt.Errorf("schema %d: %w", id, found.fault)
	case found.isBytes:
		return appendScalar(nil, body[frameSize:])
	}
	return avroToJSON(found.schema, body[frameSize:])
}

func (d *registered) fetch(ctx context.Context, id uint32) (*avro.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	schema, err := d.client.SchemaByID(ctx, int(id))
	if err != nil {
		return nil, registryFault(err)
	}
	return d.parse(ctx, schema, new(avro.SchemaCache), map[sr.SchemaReference]bool{})
}

// parse reads the schemas that one refers to, and then that one.
func (d *registered) parse(ctx context.Context, schema sr.Schema, named *avro.SchemaCache, seen map[sr.SchemaReference]bool) (*avro.Schema, error) {
	if schema.Schema == "" {
		return nil, fmt.Errorf("%w: the reply holds no schema; check decoder.registry.url", ErrUnavailable)
	}
	if schema.Type != sr.TypeAvro {
		return nil, fmt.Errorf("it is %s, not Avro", schema.Type)
	}
	for _, reference := range schema.References {
		if seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it has over %d references", maxReferences)
		}
		// Old messages outlive the versions that their schemas refer to.
		referred, err := d.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return nil, fmt.Errorf("its reference %s: %w", reference.Name, registryFault(err))
		}
		if _, err := d.parse(ctx, referred.Schema, named, seen); err != nil {
			return nil, err
		}
	}
	return named.Parse(schema.Schema)
}

// registryFault blames the message only if the registry itself says that there
// is no such schema. A bare 404 comes from a wrong URL.
func registryFault(err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	switch {
	case !answered:
		return fmt.Errorf("%w: asking the schema registry: %w", ErrUnavailable, err)
	case answer.ErrorCode >= 40401 && answer.ErrorCode <= 40403:
		return errors.New("the registry does not have it")
	}
	return fmt.Errorf("%w: the schema registry answered %d %.200s", ErrUnavailable, answer.StatusCode, answer.Message)
}
