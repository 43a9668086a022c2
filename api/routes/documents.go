package routes

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/spec"
)

// What the routes of configurations and of subscribers have in common.

// Write is AMBSS's choice of whether a change is saved.
type Write struct {
	Write int `query:"write" enum:"0,1" doc:"Accepted for AMBSS's clients. Every change is stored."`
}

// Edit is the input of a PUT.
type Edit struct {
	Write
	rest.Guard
	Restart bool `query:"restart" doc:"Apply the edit to started subscribers too, by restarting them."`
}

func (e Edit) options() catalog.UpdateOptions {
	return catalog.UpdateOptions{IfMatch: e.Revisions(), Restart: e.Restart}
}

// Search is the filters and the paging of a list.
type Search struct {
	ID                 string `query:"id" doc:"A regular expression that matches the whole value, as the next five are."`
	AdeliaPoolName     string `query:"adeliaPoolName"`
	FactoryID          string `query:"factory.id"`
	ObjectFileName     string `query:"adeliaPgm.objectFileName"`
	JavaPackage        string `query:"adeliaPgm.javaPackage"`
	CustomObjectMapper string `query:"adeliaPgm.customObjectMapper"`
	Set                string `query:"set" doc:"The name of the set that imported it."`
	Limit              int    `query:"limit" minimum:"1" doc:"The most items on a page. Left out, all."`
	After              string `query:"after" doc:"The id of the last item of the page before."`
}

func (s Search) filter() catalog.Filter {
	return catalog.Filter{
		ID: s.ID, AdeliaPoolName: s.AdeliaPoolName, FactoryID: s.FactoryID, ObjectFileName: s.ObjectFileName,
		JavaPackage: s.JavaPackage, CustomObjectMapper: s.CustomObjectMapper, Set: s.Set, Limit: s.Limit, After: s.After,
	}
}

type created struct {
	Location string `header:"Location" doc:"Where to read it."`
}

func (s *server) createdAt(ctx context.Context, collection, fullID string) *created {
	return &created{Location: s.locate(ctx, collection, fullID)}
}

// locate returns the address of a subscriber or configuration.
func (s *server) locate(ctx context.Context, collection, fullID string) string {
	namespace, id := spec.SplitFullID(fullID)
	return s.router.URL(ctx, wire.InNamespace(namespace, collection)+"/"+url.PathEscape(id))
}

// oneDocument and documentList carry bytes, which spares JSON that is already
// written another pass of the encoder.
type oneDocument struct {
	ContentType string `header:"Content-Type"`
	ETag        string `header:"ETag" doc:"For If-Match. It changes with the document, and not with the state."`
	Body        []byte
}

func newOneDocument(document json.RawMessage, revision int64) *oneDocument {
	return &oneDocument{ContentType: "application/json", ETag: `"` + strconv.FormatInt(revision, 10) + `"`, Body: document}
}

type documentList struct {
	ContentType string `header:"Content-Type"`
	Link        string `header:"Link" doc:"The next page, if there is one, with rel=\"next\"."`
	Total       int    `header:"X-Total-Count" doc:"The matches on all pages."`
	Body        []byte
}

func (s *server) newDocumentList(ctx context.Context, documents []json.RawMessage, next string, total int) *documentList {
	size := len("[]")
	for _, document := range documents {
		size += len(document) + len(",")
	}
	list := &documentList{ContentType: "application/json", Total: total, Body: append(make([]byte, 0, size), '[')}
	for i, document := range documents {
		if i > 0 {
			list.Body = append(list.Body, ',')
		}
		list.Body = append(list.Body, document...)
	}
	list.Body = append(list.Body, ']')
	if next != "" {
		list.Link = s.router.NextPage(ctx, next)
	}
	return list
}

func actor(ctx context.Context) string { return auth.CallerOf(ctx).Name }

// showSubscriber is a subscriber as the caller may see it.
func showSubscriber(ctx context.Context, found catalog.Subscriber) (json.RawMessage, error) {
	document, err := documentFor(auth.CallerOf(ctx), found)
	if err != nil || rest.DetailFor(ctx) == spec.WholeURLs {
		return document, err
	}
	return spec.HostsOnly.Subscriber(document)
}
