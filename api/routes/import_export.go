package routes

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
	"subfleet/spec"
)

const yamlType = "application/yaml"

func (s *server) routeImportExport() {
	const tag = "Import and export"
	file := map[string]*huma.MediaType{yamlType: {Schema: &huma.Schema{Type: huma.TypeObject}}}
	rest.Register(s.router, rest.Operation{
		Route: "POST " + wire.Prefix + "/import", ID: "import", Tag: tag, Slow: true, MaxBody: spec.MaxFileBytes,
		Takes: file, Errors: []int{http.StatusMethodNotAllowed, http.StatusConflict},
		Summary: "Create and update from a YAML or JSON file, all or nothing",
	}, s.importBody)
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

func (s *server) importBody(ctx context.Context, in *struct {
	DryRun  bool   `query:"dryRun" doc:"Only list the changes."`
	Set     string `query:"set" doc:"Make the file's objects part of the set with this name."`
	Prune   bool   `query:"prune" doc:"Delete the set's objects that the file no longer holds."`
	Restart bool   `query:"restart" doc:"Allow changes to started subscribers."`
	RawBody []byte
},
) (*rest.Body[wire.Report], error) {
	report, err := s.catalog.Import(ctx, actor(ctx), in.RawBody, catalog.ImportOptions{DryRun: in.DryRun, Set: in.Set, Prune: in.Prune, Restart: in.Restart})
	return &rest.Body[wire.Report]{Body: report}, err
}

func (s *server) export(ctx context.Context, in *struct {
	Set string `query:"set" doc:"Only this set's objects."`
},
) (*download, error) {
	file, err := s.catalog.Export(ctx, in.Set)
	return &download{ContentType: yamlType, Disposition: `attachment; filename="subscribers.yaml"`, Body: file}, err
}
