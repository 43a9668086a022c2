package api

import (
	"context"
	"fmt"
	"os"

	"subfleet/api/catalog"
)

// ImportFile is for --import, before Run. It restarts the subscribers that the
// file changes, whatever their set, since refusing would keep the node from starting.
func (n *Node) ImportFile(ctx context.Context, path string) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading --import: %w", err)
	}
	report, err := n.catalog.Import(ctx, "node:import", file, catalog.ImportOptions{Restart: true, TakeOver: true})
	if err != nil {
		return fmt.Errorf("importing %s: %w", path, err)
	}
	n.options.Log.Info("imported a file", "file", path, "changed", len(report.Changes), "unchanged", report.Unchanged)
	return nil
}
