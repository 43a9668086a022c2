package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"subfleet/bus"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// callbackKind begins the ids of the subscribers that call the bus's clients back.
const callbackKind = "bus-callback"

func isCallback(subscriber string) bool { return strings.HasPrefix(subscriber, callbackKind+":") }

// checkNotCallback keeps users off those ids, since exports leave them out.
func checkNotCallback(subscriber string) (problems setting.Problems) {
	if isCallback(subscriber) {
		problems.Add("id", "is that of a callback, which the bus makes from its client's subscription; leave it out, or choose another id")
	}
	return problems
}

// lockEditableSubscriber refuses a callback: the bus would undo an edit, and
// after a deletion the copies would wait with nothing to show for it.
func (e *edit) lockEditableSubscriber(ctx context.Context, id string, ifMatch Precondition) (stored, error) {
	former, err := e.lockSubscriber(ctx, id, ifMatch)
	if err == nil && isCallback(id) {
		err = refuse(WrongState, "%s is the callback of a bus client's subscription; change that subscription", named(KindSubscriber, id))
	}
	return former, err
}

var unfitForID = regexp.MustCompile(`[^A-Za-z0-9_.@+=-]`)

// DerivedID is the id of the subscriber that stands for some names: the kind and
// the names, with colons between them. Names that an id cannot hold get a hash.
func DerivedID(kind string, names ...string) string {
	const longest = 80
	id, altered := kind, false
	for _, name := range names {
		fit := unfitForID.ReplaceAllString(name, "_")
		fit = fit[:min(len(fit), longest)]
		id, altered = id+":"+fit, altered || fit != name
	}
	if altered {
		id += fmt.Sprintf("~%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", names)))
	}
	return id
}

// Object is a JSON object of a document that subfleet writes itself.
type Object = map[string]any

func callbackDocument(id string, client bus.Client, s bus.Subscription) []byte {
	address := client.Address
	switch s.Callback {
	case bus.AsFlexberry:
		address = strings.TrimSuffix(address, "/") + "/Message"
	case bus.AsRembus:
		address = strings.TrimSuffix(address, "/") + "/" + url.PathEscape(s.Topic)
	default:
	}
	config := Object{
		"factory":      Object{"id": "bus"},
		"brokerConfig": Object{"subscribeTopic": Object{"client": client.ID, "topics": []string{s.Topic}, "encoding": s.Callback}},
		"handler":      Object{"http": Object{"url": address}},
		// Only a 2xx may remove the copy.
		"delivery": Object{"retry": Object{"onExhausted": "block", "onRejected": "retry"}},
	}
	if s.Configuration != "" {
		config["$ref"] = []string{"/configurations/" + s.Configuration}
	}
	return toJSON(Object{"id": id, "config": config})
}

// planCallbacks gives each subscription that is called back a subscriber, and
// removes those that only former had.
func (b *BusEdit) planCallbacks(ctx context.Context, client, former bus.Client) error {
	wanted := map[string]bool{}
	for _, s := range client.Subscriptions {
		if s.Callback == "" || client.Address == "" {
			continue
		}
		id := DerivedID(callbackKind, client.ID, s.Topic)
		wanted[id], b.callbacks[id] = true, true
		err := b.e.putSubscriber(ctx, callbackDocument(id, client, s))
		if refusal, refused := errors.AsType[*Error](err); refused {
			return setting.Problems{{Path: "subscriptions", Cause: fmt.Sprintf("the callback for %q cannot be set up: %s", s.Topic, refusal.Message)}}
		} else if err != nil {
			return err
		}
	}
	var unwanted []string
	for _, s := range former.Subscriptions {
		if id := DerivedID(callbackKind, client.ID, s.Topic); s.Callback != "" && !wanted[id] {
			unwanted, b.callbacks[id] = append(unwanted, id), true
		}
	}
	if len(unwanted) == 0 {
		return nil
	}
	subscribers, err := b.e.lockSubscribers(ctx, unwanted)
	for _, subscriber := range subscribers {
		b.e.deleteSubscriber(subscriber)
	}
	return err
}

// putSubscriber creates a subscriber, or replaces it if it differs.
func (e *edit) putSubscriber(ctx context.Context, body []byte) error {
	given, err := spec.ParseSubscriber(body, "")
	if err != nil {
		return invalid("the subscriber", err)
	}
	existing, err := e.lockSubscribers(ctx, []string{given.ID})
	if err != nil {
		return err
	}
	if err := e.readReferenced(ctx, given.References); err != nil {
		return err
	}
	former := append(existing, stored{})[0]
	deduced, problems := e.accept(given, former.row.Config, false)
	switch {
	case deduced == nil:
		return invalid(named(KindSubscriber, given.ID), problems.Err())
	case len(existing) == 0:
		return e.createSubscriber(deduced)
	}
	_, err = e.editSubscriber(deduced, former, false)
	return err
}

// PutSubscriber creates a subscriber or, if it differs, replaces and restarts it.
func (c *Catalog) PutSubscriber(ctx context.Context, actor string, body []byte) error {
	return c.write(ctx, actor, alone, func(e *edit) error { return e.putSubscriber(ctx, body) })
}
