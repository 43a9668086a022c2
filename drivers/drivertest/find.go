package drivertest

import (
	"context"

	"github.com/stretchr/testify/require"

	"subfleet/drivers"
)

// Find calls Finder.Find, which must not fail.
func (w *Worker) Find(id string) drivers.Standing {
	w.scene.T.Helper()
	var found drivers.Finding
	var err error
	w.scene.Do(func(ctx context.Context) { found, err = w.Config().(drivers.Finder).Find(ctx, w.offline(), id) })
	require.NoError(w.scene.T, err)
	return found.Standing
}
