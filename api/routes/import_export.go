package routes

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/spec"
)

const yamlType = "application/yaml"

func (s *server) routeImportExport() {
	const tag = "Import and export"
	file := map[string]*huma.MediaType{yamlType: {Schema: &huma.Schema{Type: huma.TypeObject}}}
	yamlOrJSON := map[string]*huma.MediaType{yamlType: {Schema: file[yamlType].Schema}, "application/json": {Schema: file[yamlType].Schema}}
	refusals := []int{http.StatusMethodNotAllowed, http.StatusConflict, http.StatusPreconditionFailed}
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/import", ID: "import", Tag: tag, Role: auth.Viewer, Slow: true, MaxBody: spec.MaxFileBytes,
		Takes: yamlOrJSON, Errors: refusals,
		Summary: "Create and update from a YAML or JSON file, all or nothing; all but a dry run needs ADMIN",
	}, s.importBody)
	rest.Register(s.router, rest.Operation{
		// Base64 and the files' names take the rest.
		Route: "POST " + wire.Prefix + "/import/files", ID: "importFiles", Tag: tag, Role: auth.Viewer, Slow: true, MaxBody: 2 * spec.MaxFileBytes, Errors: refusals,
		Summary: "Import several files as one, with their variables filled in; all but a dry run needs ADMIN",
	}, s.importFiles)
	rest.Register(s.router, rest.Operation{
		Route: "GET " + wire.Prefix + "/export", ID: "export", Tag: tag, Slow: true, Returns: file,
		Summary: "Export every configuration and subscriber, with secrets sealed",
	}, s.export)
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/reseal", ID: "reseal", Tag: tag, Slow: true,
		Summary: "Seal every stored secret with the first encryption key",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[wire.Resealed], error) {
		resealed, err := s.catalog.Reseal(ctx, actor(ctx))
		return &rest.Body[wire.Resealed]{Body: resealed}, err
	})
}

// ImportParameters are catalog.ImportOptions in a query.
type ImportParameters struct {
	DryRun      bool   `query:"dryRun" doc:"Only list the changes."`
	Set         string `query:"set" doc:"Make the file's objects part of the set with this name."`
	Prune       bool   `query:"prune" doc:"Delete the set's objects that the file no longer holds."`
	Restart     bool   `query:"restart" doc:"Allow changes to started subscribers."`
	TakeOver    bool   `query:"takeOver" doc:"Allow changes to the objects of other sets."`
	Plan        string `query:"plan" doc:"The plan of a dry run. The answer is 412 unless the import would do just that."`
	DiscardMore bool   `query:"discardMore" doc:"With plan: the bus queues that it discards may hold more messages than it showed."`
}

func (s *server) importBody(ctx context.Context, in *struct {
	ImportParameters
	RawBody []byte
},
) (*rest.Body[wire.Report], error) {
	return s.importBundle(ctx, spec.BundleOf(in.RawBody), in.ImportParameters)
}

func (s *server) importFiles(ctx context.Context, in *struct {
	ImportParameters
	Body spec.Bundle
},
) (*rest.Body[wire.Report], error) {
	return s.importBundle(ctx, in.Body, in.ImportParameters)
}

func (s *server) importBundle(ctx context.Context, bundle spec.Bundle, in ImportParameters) (*rest.Body[wire.Report], error) {
	if err := s.router.Require(ctx, auth.Admin); err != nil && !in.DryRun {
		return nil, err
	}
	report, err := s.catalog.ImportBundle(ctx, actor(ctx), bundle, catalog.ImportOptions(in))
	for i, change := range report.Changes {
		var hidingErr error
		if report.Changes[i].Differences, hidingErr = rest.DetailFor(ctx).Differences(change.Differences); hidingErr != nil {
			return nil, hidingErr
		}
	}
	return &rest.Body[wire.Report]{Body: report}, err
}

func (s *server) export(ctx context.Context, in *struct {
	Set string `query:"set" doc:"Only this set's objects."`
},
) (*download, error) {
	file, err := s.catalog.Export(ctx, in.Set)
	return &download{ContentType: yamlType, Disposition: `attachment; filename="subscribers.yaml"`, Body: file}, err
}
