package busapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/message"
)

const defaultPull, maxPull = 10, 1000

// These routes also take a client's credentials, so they are not registered as
// the others are, and describe themselves.
func (s *server) routeMessages() {
	s.router.OpenAPI().Components.SecuritySchemes["busClient"] = &huma.SecurityScheme{Type: "http", Scheme: "basic"}
	query := func(name, kind, doc string) *huma.Param {
		return &huma.Param{Name: name, In: "query", Description: doc, Schema: &huma.Schema{Type: kind}}
	}
	s.routeMessage(Route{Handle: s.publish, MaxBody: bus.MaxMessageBytes, Publishes: true}, schemaOf[wire.BusReceipt](s), &huma.Operation{
		Method: http.MethodPost, Path: topicPath + "/messages", OperationID: "publishBusMessage",
		Summary: "Publish the request's body; the answer comes after the commit",
		Parameters: []*huma.Param{
			query("priority", "integer", "Higher numbers are delivered first. Left out, 0."),
			query("key", "string", "Messages with one key stay in order, and keys run in parallel."),
			query("attachment", "string", "Text that travels beside the body."),
			query("tag.NAME", "string", "A tag, which a handler gets as a header. Give any number."),
		},
		RequestBody: &huma.RequestBody{Content: map[string]*huma.MediaType{
			"application/json":         {Schema: &huma.Schema{Type: huma.TypeObject}},
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary", Description: "A body of any content type."}},
		}},
	})
	s.routeMessage(Route{Handle: s.pull}, schemaOf[[]bus.Envelope](s), &huma.Operation{
		Method: http.MethodGet, Path: clientPath + "/messages", OperationID: "pullBusMessages",
		Summary: "Read a client's first messages, which stay until they are deleted",
		Parameters: []*huma.Param{
			query("topic", "string", "Only this topic's."), query("limit", "integer", "At most this many, up to 1000. Left out, 10."),
		},
	})
	s.routeMessage(Route{Handle: s.getMessage}, schemaOf[bus.Envelope](s), &huma.Operation{
		Method: http.MethodGet, Path: busPath + "/messages/{id}", OperationID: "getBusMessage", Summary: "Read a client's copy of a message",
	})
	s.routeMessage(Route{Handle: s.deleteMessage}, nil, &huma.Operation{
		Method: http.MethodDelete, Path: busPath + "/messages/{id}", OperationID: "deleteBusMessage", Summary: "Delete a client's copy of a message",
	})
}

func (s *server) routeMessage(route Route, answer *huma.Schema, op *huma.Operation) {
	_, name, _ := strings.Cut(op.Path, "{")
	name, _, _ = strings.Cut(name, "}")
	op.Parameters = slices.Insert(op.Parameters, 0, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: "string"}})
	op.Tags, op.Description = []string{busTag}, "Needs a bus client's id and password, or the role ADMIN."
	op.Security = []map[string][]string{{"token": {}}, {"busClient": {}}}
	op.Responses = map[string]*huma.Response{"204": {Description: "No Content"}}
	if answer != nil {
		op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: rest.JSON(answer)}}
	}
	statuses := []int{400, 401, 403, 404, 500, 503}
	if route.Publishes {
		statuses = append(statuses, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests)
	}
	for _, status := range statuses {
		op.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: rest.JSON(schemaOf[wire.Error](s))}
	}
	s.router.OpenAPI().AddOperation(op)
	// Asking for Basic credentials would make a browser keep them.
	route.Challenge = `Bearer realm="subfleet"`
	s.router.Mux.Method(op.Method, op.Path, s.gate.Handler(route))
}

func unknownParameter(name string, known ...string) error {
	return bus.Refuse(bus.Invalid, "query.%s: %s", setting.Shorten(name), setting.Unknown("parameter", name, known))
}

func (s *server) publish(ctx context.Context, r *Request) error {
	query, err := r.Query()
	if err != nil {
		return err
	}
	msg := bus.Message{Topic: r.Param("topic"), Sender: r.Client, Body: r.Content}
	// curl -d calls every body a form.
	if contentType := r.Header.Get("Content-Type"); contentType != "application/x-www-form-urlencoded" {
		msg.ContentType = contentType
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch value := query.Get(name); {
		case name == "priority":
			priority, err := strconv.ParseInt(value, 10, 32)
			if err != nil {
				return bus.Refuse(bus.Invalid, "query.priority: must be a whole number that fits in 32 bits")
			}
			msg.Priority = int32(priority)
		case name == "key":
			msg.Key = []byte(value)
		case name == "attachment":
			msg.Attachment = []byte(value)
		case strings.HasPrefix(name, "tag."):
			msg.Tags = append(msg.Tags, message.Header{Name: strings.TrimPrefix(name, "tag."), Value: []byte(value)})
		default:
			return unknownParameter(name, "priority", "key", "attachment", "tag.NAME")
		}
	}
	outcome := s.gate.Publisher.Publish(ctx, bus.Publication{Message: msg, Trusted: r.Admin && r.Client == "", ByAdmin: r.Admin})[0]
	if outcome.Err != nil {
		return outcome.Err
	}
	receipt := wire.BusReceipt{Copies: outcome.Copies}
	if outcome.Copies > 0 {
		receipt.ID = outcome.ID.String()
	}
	return Answer(r.Writer, http.StatusOK, receipt)
}

func (s *server) pull(ctx context.Context, r *Request) error {
	query, err := r.Query()
	if err != nil {
		return err
	}
	for name := range query {
		if name != "topic" && name != "limit" {
			return unknownParameter(name, "topic", "limit")
		}
	}
	limit, err := strconv.ParseInt(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPull)), 10, 32)
	if err != nil || limit < 1 || limit > maxPull {
		return bus.Refuse(bus.Invalid, "query.limit: must be from 1 to %d", maxPull)
	}
	client, topic := r.Param("client"), query.Get("topic")
	if err := r.ActAs(ctx, client); err != nil {
		return err
	}
	queues, err := s.gate.Queues.OfClient(ctx, client)
	if err != nil {
		return err
	}
	if topic != "" {
		if queues = slices.DeleteFunc(queues, func(queue db.BusSubscription) bool { return queue.Topic != topic }); len(queues) == 0 {
			return bus.Refuse(bus.Unknown, "the client %q has no subscription to %q, or no right to it", client, setting.Shorten(topic))
		}
	}
	copies, err := s.gate.Queues.Pull(ctx, queues, int32(limit))
	if err != nil {
		return err
	}
	return Answer(r.Writer, http.StatusOK, rest.Convert(copies, func(c bus.Copy) bus.Envelope { return c.Envelope() }))
}

func noSuchCopy(id bus.ID) error {
	return bus.Refuse(bus.Unknown, "no client has a message with the id %s", id)
}

func (s *server) getMessage(ctx context.Context, r *Request) error {
	id, err := bus.ParseID(r.Param("id"))
	if err != nil {
		return err
	}
	found, err := s.gate.Queues.Get(ctx, id, r.ActAs)
	if found == nil {
		return cmp.Or(err, noSuchCopy(id))
	}
	return Answer(r.Writer, http.StatusOK, found.Envelope())
}

func (s *server) deleteMessage(ctx context.Context, r *Request) error {
	id, err := bus.ParseID(r.Param("id"))
	if err != nil {
		return err
	}
	if removed, err := s.gate.Queues.Delete(ctx, id, r.ActAs); !removed {
		return cmp.Or(err, noSuchCopy(id))
	}
	r.Writer.WriteHeader(http.StatusNoContent)
	return nil
}
