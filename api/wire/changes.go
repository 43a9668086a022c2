package wire

import "subfleet/spec"

// Report is what an import changed, or would.
type Report struct {
	DryRun bool `json:"dryRun"`
	// Changes is never nil.
	Changes []Change `json:"changes"`
	// Unchanged counts the file's objects that were not touched.
	Unchanged int `json:"unchanged"`
	// NeedsRestart means that the changes reach started subscribers.
	NeedsRestart bool      `json:"needsRestart"`
	Warnings     []Warning `json:"warnings,omitempty"`
	// SecretsUncompared means that a change of a secret, a URL's path or a private setting
	// is not among the changes, since the caller may not read them.
	SecretsUncompared bool `json:"secretsUncompared,omitempty"`
	// Plan stands for the changes of a dry run. An import that is given it makes just those, or none.
	Plan string `json:"plan,omitempty"`
}

// Warning is about a subscriber that is valid, and probably not what was meant.
type Warning struct {
	Subscriber string `json:"subscriber"`
	Message    string `json:"message"`
}

// Change is what a write does to one object.
type Change struct {
	// Kind is the sort of object, such as "subscriber" or "configuration".
	Kind   string `json:"kind"`
	ID     string `json:"id"`
	Action Action `json:"action"`
	// Differences are set for an update and for inherit.
	Differences []spec.Difference `json:"differences,omitempty"`
	// Restart means that the subscriber is started, and is restarted or stopped.
	Restart bool `json:"restart,omitempty"`
	// Starts means that the change starts or restarts the subscriber.
	Starts bool `json:"starts,omitempty"`
	// Discards are the queues that a bus client loses.
	Discards []Discard `json:"discards,omitempty"`
	// Reaches names the started subscribers that restart for a change of their namespace.
	Reaches []string `json:"reaches,omitempty"`
}

// Discard is a queue that goes, with the messages that wait in it.
type Discard struct {
	Topic    string `json:"topic"`
	Messages int64  `json:"messages"`
}

// Action is the verb of a Change, and of its audit row.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Inherit is a change of a subscriber through a configuration.
	Inherit Action = "inherit"
	// Adopt makes an object, which is otherwise unchanged, part of an import's set.
	Adopt  Action = "adopt"
	Delete Action = "delete"
	// Start and Stop also mend a subscriber's drift from what its file desires.
	Start  Action = "start"
	Stop   Action = "stop"
	Pause  Action = "pause"
	Resume Action = "resume"
	// Rollback is an update to an earlier revision.
	Rollback Action = "rollback"
)

// Resealed counts what a reseal changed.
type Resealed struct {
	// Key is the id of the key that now seals every secret.
	Key            string `json:"key"`
	Secrets        int    `json:"secrets"`
	Configurations int    `json:"configurations"`
	Subscribers    int    `json:"subscribers"`
}
