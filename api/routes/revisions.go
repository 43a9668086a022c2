package routes

import (
	"cmp"
	"context"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

// revisionRoutes are those of one kind of object.
type revisionRoutes struct {
	catalog *catalog.Catalog
	kind    string
}

func (s *server) routeRevisions(kind, path, title string) {
	r, tag := revisionRoutes{s.catalog, kind}, title+"s"
	rest.Register(s.router, rest.Operation{
		Route: "GET " + path + "/revisions", ID: "list" + title + "Revisions", Tag: tag, Role: auth.Viewer,
		Summary: "List the last 50 revisions of a " + kind + ", newest first",
	}, r.list)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + path + "/revisions/{revision}", ID: "get" + title + "Revision", Tag: tag, Role: auth.Viewer,
		Summary: "Read a revision of a " + kind + ", and how it differs from another",
	}, r.get)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + path + "/rollback", ID: "rollBack" + title, Tag: tag, Slow: true, Errors: guardedErrors,
		Summary: "Edit a " + kind + " to what it was at an earlier revision",
	}, r.rollBack)
}

func (r revisionRoutes) list(ctx context.Context, in *ObjectID) (*rest.Body[[]wire.Revision], error) {
	revisions, err := r.catalog.Revisions(ctx, r.kind, in.ID)
	for i := range revisions {
		if err := r.fitDetail(ctx, &revisions[i]); err != nil {
			return nil, err
		}
	}
	return &rest.Body[[]wire.Revision]{Body: revisions}, err
}

func (r revisionRoutes) get(ctx context.Context, in *struct {
	ObjectID
	Revision int64 `path:"revision" doc:"The revision's number."`
	From     int64 `query:"from" minimum:"1" doc:"The revision to compare it with. Left out, the one before."`
},
) (*rest.Body[wire.Revision], error) {
	revision, err := r.catalog.Revision(ctx, r.kind, in.ID, in.Revision, in.From)
	if err == nil {
		err = r.fitDetail(ctx, &revision)
	}
	return &rest.Body[wire.Revision]{Body: revision}, err
}

// fitDetail cuts a revision down to what the caller may see.
func (r revisionRoutes) fitDetail(ctx context.Context, revision *wire.Revision) (err error) {
	detail := rest.DetailFor(ctx)
	show := detail.Configuration
	if r.kind == catalog.KindSubscriber {
		show = detail.Subscriber
	}
	if revision.Document, err = show(revision.Document); err == nil {
		revision.Differences, err = detail.Differences(revision.Differences)
	}
	return err
}

func (r revisionRoutes) rollBack(ctx context.Context, in *struct {
	ObjectID
	Edit
	Preview
	Body *wire.RollbackRequest
},
) (*rest.Body[wire.Report], error) {
	options := catalog.RollbackOptions{UpdateOptions: in.options(), DryRun: in.DryRun, Plan: in.Plan}
	report, err := r.catalog.Rollback(ctx, actor(ctx), r.kind, in.ID, cmp.Or(in.Body, &wire.RollbackRequest{}).Revision, options)
	return &rest.Body[wire.Report]{Body: report}, err
}
