package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"strconv"

	"subfleet/internal/setting"
)

// placementVersion is the version of the document format that brought maxReplicas and workerSelector.
const placementVersion = 2

// maxLabels bounds a selector, and a worker's labels.
const maxLabels = 32

// Labels describe a worker, or select the workers that have them all.
type Labels map[string]string

var labelText = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,127}$`)

// Problems lists what is wrong with them, by key.
func (l Labels) Problems() (problems setting.Problems) {
	if len(l) > maxLabels {
		problems.Add("", "has %d labels; the limit is %d", len(l), maxLabels)
		return problems
	}
	for _, key := range sortedNames(l) {
		if !labelText.MatchString(key) || !labelText.MatchString(l[key]) {
			problems.Add(setting.Shorten(key), "a label's key and value must each be 1 to 128 letters, digits and . _ / -, and begin with a letter or digit")
		}
	}
	return problems
}

// selectorNulls refuses what elsewhere means "left out", since a forgotten value would lift the constraint.
func selectorNulls(document object) (problems setting.Problems) {
	selector, _ := document["workerSelector"].(object)
	for _, key := range sortedNames(selector) {
		if selector[key] == nil {
			problems.Add(setting.Join("workerSelector", setting.Shorten(key)), "has no value; give one, or remove the label")
		}
	}
	return problems
}

// Needs spells them as needs or abilities, with NeedLabel or NeedNamespaceLabel.
func (l Labels) Needs(prefix string) (needs []Need) {
	for _, key := range sortedNames(l) {
		needs = append(needs, prefix+key+"="+l[key])
	}
	return needs
}

func (s *Subscriber) placementNeeds() []Need {
	needs := s.WorkerSelector.Needs(NeedLabel)
	if s.MaxReplicas > 0 {
		needs = append(needs, NeedVersion+strconv.Itoa(placementVersion))
	}
	return needs
}

// PlacedAs reports whether both have the same selector and maxReplicas, which a
// worker reads only as it starts a replica.
func (s *Subscriber) PlacedAs(other *Subscriber) bool {
	return s.MaxReplicas == other.MaxReplicas && maps.Equal(s.WorkerSelector, other.WorkerSelector)
}

// WithReplicas returns a copy that asks for that many replicas. Accept checks the number.
func (s *Subscriber) WithReplicas(replicas int) *Subscriber {
	document := clone(s.document)
	document["replicas"] = json.Number(strconv.Itoa(replicas))
	scaled, _ := newSubscriber(document, "")
	scaled.PlaceIn(NamespaceOf(s.ID))
	return scaled
}

// checkSelector refuses a selector that no worker of the namespace could match.
func (c *Confinement) checkSelector(selector Labels) (problems setting.Problems) {
	for _, key := range sortedNames(selector) {
		if required, set := c.WorkerSelector[key]; set && required != selector[key] {
			problems.Add(setting.Join("workerSelector", key), "the namespace %s runs only on workers with the label %s=%s", c.ID, key, required)
		}
	}
	return problems
}

// Destination is a setting that a subscriber connects to. It can run if it
// reaches any one of the hosts.
type Destination struct {
	Path  string
	Hosts []string
	// Secret means that a host comes from a file, and must not be shown.
	Secret bool
}

// Destinations lists those of a deduced config. It leaves out the settings that it cannot read.
func Destinations(config json.RawMessage, secrets Secrets) (found []Destination) {
	merged, _ := normaliseStored(config)
	byPath, unreadable := map[string]Destination{}, map[string]bool{}
	visitSecrets(merged, func(isURL bool, path string, value secret) {
		if !isURL {
			return
		}
		path, text := withoutIndex(path), cmp.Or(value.maskedURL, value.text)
		if value.file != "" {
			text, _ = secrets.read(FullID(SplitFullID(value.file)))
		}
		address, err := url.Parse(text)
		if err != nil || address.Hostname() == "" {
			unreadable[path] = true
			return
		}
		before := byPath[path]
		byPath[path] = Destination{Path: path, Hosts: append(before.Hosts, address.Hostname()), Secret: before.Secret || value.file != ""}
	})
	for _, path := range sortedNames(byPath) {
		if !unreadable[path] {
			found = append(found, byPath[path])
		}
	}
	return found
}
