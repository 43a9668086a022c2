package wire

import (
	"slices"
	"strings"

	"subfleet/spec"
)

// namespaced are the first elements, after Prefix, of the routes that each namespace
// has. Any other route is the whole fleet's. The console's api.js has them too.
var namespaced = []string{"subscribers", "configurations", "import", "export", "audit", "overview", "pause", "resume"}

// InNamespace returns a route's path for a namespace.
func InNamespace(namespace, path string) string {
	rest, ours := strings.CutPrefix(path, Prefix+"/")
	if first, _, _ := strings.Cut(rest, "/"); !ours || namespace == spec.DefaultNamespace || !slices.Contains(namespaced, first) {
		return path
	}
	return Prefix + "/namespaces/" + namespace + "/" + rest
}

// ReasonNotAllowed is the reason code of a subscriber that uses what its namespace may not.
const ReasonNotAllowed ReasonCode = "notAllowed"

// Namespace is a namespace as reads show it.
type Namespace struct {
	spec.Namespace
	Usage Usage `json:"usage" readOnly:"true" doc:"What counts against its limits. Writes ignore it."`
}

// Usage is what a namespace holds.
type Usage struct {
	Subscribers int64 `json:"subscribers"`
	Replicas    int64 `json:"replicas"`
}
