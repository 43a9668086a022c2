package api

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/spec"
)

const yamlType = "application/yaml"

func (n *Node) routeFiles() {
	const tag = "Import and export"
	file := map[string]*huma.MediaType{yamlType: {Schema: &huma.Schema{Type: huma.TypeObject}}}
	rest.Register(n.router, rest.Operation{
		Route: "POST " + Prefix + "/import", ID: "import", Tag: tag, Slow: true, MaxBody: spec.MaxFileBytes,
		Takes: file, Errors: []int{http.StatusMethodNotAllowed, http.StatusConflict},
		Summary: "Create and update from a YAML or JSON file, all or nothing",
	}, n.importBody)
	rest.Register(n.router, rest.Operation{
		Route: "GET " + Prefix + "/export", ID: "export", Tag: tag, Slow: true, Returns: file,
		Summary: "Export every configuration and subscriber, with secrets sealed",
	}, n.export)
	rest.Register(n.router, rest.Operation{
		Route: "POST " + Prefix + "/reseal", ID: "reseal", Tag: tag, Slow: true,
		Summary: "Seal every stored secret with the first encryption key",
	}, func(ctx context.Context, _ *struct{}) (*rest.Body[catalog.Resealed], error) {
		resealed, err := n.catalog.Reseal(ctx, actor(ctx))
		return &rest.Body[catalog.Resealed]{Body: resealed}, err
	})
}

func (n *Node) importBody(ctx context.Context, in *struct {
	DryRun  bool   `query:"dryRun" doc:"Only list the changes."`
	Set     string `query:"set" doc:"Make the file's objects part of the set with this name."`
	Prune   bool   `query:"prune" doc:"Delete the set's objects that the file no longer holds."`
	Restart bool   `query:"restart" doc:"Allow changes to started subscribers."`
	RawBody []byte
},
) (*rest.Body[catalog.Report], error) {
	report, err := n.catalog.Import(ctx, actor(ctx), in.RawBody, catalog.ImportOptions{DryRun: in.DryRun, Set: in.Set, Prune: in.Prune, Restart: in.Restart})
	return &rest.Body[catalog.Report]{Body: report}, err
}

func (n *Node) export(ctx context.Context, in *struct {
	Set string `query:"set" doc:"Only this set's objects."`
},
) (*download, error) {
	file, err := n.catalog.Export(ctx, in.Set)
	return &download{ContentType: yamlType, Disposition: `attachment; filename="subscribers.yaml"`, Body: file}, err
}

// ImportFile is for --import, before Run. It restarts the subscribers that the
// file changes, since refusing would keep the node from starting.
func (n *Node) ImportFile(ctx context.Context, path string) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading --import: %w", err)
	}
	report, err := n.catalog.Import(ctx, "node:import", file, catalog.ImportOptions{Restart: true})
	if err != nil {
		return fmt.Errorf("importing %s: %w", path, err)
	}
	n.options.Log.Info("imported a file", "file", path, "changed", len(report.Changes), "unchanged", report.Unchanged)
	return nil
}
