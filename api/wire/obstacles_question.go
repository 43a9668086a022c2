package wire

import (
	"encoding/json"

	"subfleet/db/ask"
)

// AskObstacles is answered once, with the worker's rule on destinations that
// forbids each config, or "" where none does.
var AskObstacles = ask.Kind[ObstaclesQuestion, []string]{Name: "obstacles", Most: 64}

// ObstaclesQuestion holds deduced configs.
type ObstaclesQuestion struct {
	Configs []json.RawMessage
	// WithoutHandler leaves the handlers' destinations out.
	WithoutHandler bool
}
