// Package flexberry serves the bus as Flexberry Service Bus's REST service.
package flexberry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"subfleet/api/busapi"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Prefix is the path of the routes.
const Prefix = "/RestService"

// maxListed bounds a list, which the interface cannot page.
const maxListed = 10_000

type service struct{ *busapi.Gate }

// Route adds the routes.
func Route(mux chi.Router, gate *busapi.Gate) {
	s := service{gate}
	// JSON may spell each byte of a message with six.
	mux.Post(Prefix+"/Message", gate.Handler(busapi.Route{Handle: s.send, MaxBody: 6 * bus.MaxMessageBytes, Publishes: true}))
	mux.Get(Prefix+"/Messages", gate.Handler(busapi.Route{Handle: s.list}))
	mux.Get(Prefix+"/Message", gate.Handler(busapi.Route{Handle: s.getByIndex}))
	mux.Get(Prefix+"/Message/{id}", gate.Handler(busapi.Route{Handle: s.getByID}))
	mux.Delete(Prefix+"/Message/{id}", gate.Handler(busapi.Route{Handle: s.delete}))
}

type sent struct {
	Body                    *string
	MessageTypeID, ClientID string
	Tags                    map[string]string
	Attachment              json.RawMessage
	Priority                int32
}

func parseMessage(body []byte) (msg bus.Message, err error) {
	var given sent
	err = json.Unmarshal(body, &given)
	mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mismatch != nil && mismatch.Field != "":
		return msg, bus.Refuse(bus.Invalid, "%s: cannot be a JSON %s", setting.Shorten(mismatch.Field), setting.Shorten(mismatch.Value))
	case err != nil:
		return msg, bus.Refuse(bus.Invalid, "the body is not a JSON object")
	case given.ClientID == "":
		return msg, bus.Refuse(bus.Invalid, "ClientID: is required")
	case given.MessageTypeID == "":
		return msg, bus.Refuse(bus.Invalid, "MessageTypeID: is required")
	}
	msg = bus.Message{Topic: given.MessageTypeID, Sender: given.ClientID, Priority: given.Priority}
	if given.Body != nil {
		msg.Body = []byte(*given.Body)
	}
	for _, name := range slices.Sorted(maps.Keys(given.Tags)) {
		msg.Tags = append(msg.Tags, message.Header{Name: name, Value: []byte(given.Tags[name])})
	}
	msg.Attachment, err = parseAttachment(given.Attachment)
	return msg, err
}

// parseAttachment keeps text as it is, and turns a list of bytes into base64.
func parseAttachment(given json.RawMessage) ([]byte, error) {
	var text string
	var raw []byte
	switch {
	case len(given) == 0, string(given) == "null":
		return nil, nil
	case json.Unmarshal(given, &text) == nil:
		return []byte(text), nil
	case json.Unmarshal(given, &raw) == nil:
		return []byte(base64.StdEncoding.EncodeToString(raw)), nil
	}
	return nil, bus.Refuse(bus.Invalid, "Attachment: must be text, or a list of bytes")
}

func (s service) send(ctx context.Context, r *busapi.Request) error {
	body, err := r.JSON()
	if err != nil {
		return err
	}
	message, err := parseMessage(body)
	if err != nil {
		return err
	}
	if err := r.ActAs(ctx, message.Sender); err != nil {
		return err
	}
	if err := s.Publisher.Publish(ctx, bus.Publication{Message: message, ByAdmin: r.Admin})[0].Err; err != nil {
		return err
	}
	r.Writer.WriteHeader(http.StatusNoContent)
	return nil
}

// parameters returns the query by lower-case names, since .NET ignores their case.
func parameters(r *busapi.Request, required ...string) (map[string]string, error) {
	query, err := r.Query()
	if err != nil {
		return nil, err
	}
	given := map[string]string{}
	for name := range query {
		if _, repeated := given[strings.ToLower(name)]; repeated {
			return nil, bus.Refuse(bus.Invalid, "query.%s: is given more than once", setting.Shorten(name))
		}
		given[strings.ToLower(name)] = query.Get(name)
	}
	for _, name := range required {
		if given[strings.ToLower(name)] == "" {
			return nil, bus.Refuse(bus.Invalid, "query.%s: is required", name)
		}
	}
	return given, nil
}

// queues returns the client's queues or, if a message type is given, the one for it.
func (s service) queues(ctx context.Context, r *busapi.Request, given map[string]string) ([]db.BusSubscription, error) {
	client, topic := given["clientid"], given["messagetypeid"]
	if err := r.ActAs(ctx, client); err != nil {
		return nil, err
	}
	queues, err := s.Queues.OfClient(ctx, client)
	if err != nil || topic == "" {
		return queues, err
	}
	// Flexberry's own samples send MsgType1 and ask for msgType1.
	at := slices.IndexFunc(queues, func(queue db.BusSubscription) bool { return queue.Topic == topic })
	if at < 0 {
		at = slices.IndexFunc(queues, func(queue db.BusSubscription) bool { return strings.EqualFold(queue.Topic, topic) })
	}
	if at < 0 {
		return nil, nil
	}
	return queues[at : at+1], nil
}

// listed has the spellings of Flexberry's documentation, and of its later releases.
type listed struct {
	DocumentedID                    string `json:"Id"`
	ID                              string
	MessageTypeID                   string
	Priority                        int32
	MessageFormingTime, FormingTime time.Time
}

func (s service) list(ctx context.Context, r *busapi.Request) error {
	given, err := parameters(r, "clientId")
	if err != nil {
		return err
	}
	queues, err := s.queues(ctx, r, given)
	if err != nil {
		return err
	}
	copies, err := s.Queues.List(ctx, queues, maxListed)
	if err != nil {
		return err
	}
	items := make([]listed, len(copies))
	for i, c := range copies {
		id := c.FlexberryID()
		items[i] = listed{id, id, c.Topic, c.Priority, c.PublishedAt, c.PublishedAt}
	}
	return busapi.Answer(r.Writer, http.StatusOK, items)
}

func (s service) getByIndex(ctx context.Context, r *busapi.Request) error {
	given, err := parameters(r, "clientId", "messageTypeId", "index")
	if err != nil {
		return err
	}
	index, err := strconv.ParseInt(given["index"], 10, 64)
	if err != nil || index < 0 {
		return bus.Refuse(bus.Invalid, "query.index: must be a whole number, from 0")
	}
	queues, err := s.queues(ctx, r, given)
	var found *bus.Copy
	if len(queues) > 0 && err == nil {
		found, err = s.Queues.At(ctx, queues[0], index)
	}
	return answerCopy(r, found, err)
}

func (s service) getByID(ctx context.Context, r *busapi.Request) error {
	id, err := bus.ParseID(r.Param("id"))
	if err != nil {
		return err
	}
	found, err := s.Queues.Get(ctx, id, r.ActAs)
	return answerCopy(r, found, err)
}

func answerCopy(r *busapi.Request, found *bus.Copy, err error) error {
	if err != nil {
		return err
	}
	var message *bus.FlexberryMessage
	if found != nil {
		message = new(found.Flexberry())
	}
	return busapi.Answer(r.Writer, http.StatusOK, message)
}

func (s service) delete(ctx context.Context, r *busapi.Request) error {
	id, err := bus.ParseID(r.Param("id"))
	if err != nil {
		return err
	}
	if _, err := s.Queues.Delete(ctx, id, r.ActAs); err != nil {
		return err
	}
	r.Writer.WriteHeader(http.StatusNoContent)
	return nil
}
