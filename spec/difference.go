package spec

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"subfleet/internal/setting"
)

// Difference is one field that a write changes. A side that lacks the field is
// nil. Secrets are masked, so a changed one looks the same on both sides.
type Difference struct {
	Path   string          `json:"path"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Inherited marks a change that comes through a configuration, in an edit that has others too.
	Inherited bool `json:"inherited,omitempty"`
}

// Differences lists what changes from former to c. Both are accepted or stored.
func (c *Configuration) Differences(former *Configuration) []Difference {
	at := configOutline()
	return c.compared.differences(withoutNulls(former.document, at), withoutNulls(c.document, at), at, "")
}

// Differences lists what changes from former to s as written, apart from
// startOnCreation, which means nothing to a subscriber that exists.
func (s *Subscriber) Differences(former *Subscriber) []Difference {
	if sameValue(s.document, former.document) {
		return nil
	}
	at := subscriberOutline()
	before, after := withoutNulls(former.document, at), withoutNulls(s.document, at)
	delete(before, "startOnCreation")
	delete(after, "startOnCreation")
	return s.compared.differences(before, after, at, "")
}

// ConfigDifferences lists what a worker would find changed since formerConfig.
func (d *Deduced) ConfigDifferences(formerConfig json.RawMessage) ([]Difference, error) {
	former, err := normaliseStored(formerConfig)
	return d.compared.differences(former, d.merged.values, configOutline(), "config"), err
}

// ConfigChanges is ConfigDifferences for the FormerConfig that it was accepted with.
func (d *Deduced) ConfigChanges() []Difference {
	return d.compared.differences(d.former.values, d.merged.values, configOutline(), "config")
}

// WithInherited adds to a subscriber's written differences those of its merged
// config that they do not account for.
func WithInherited(written, merged []Difference) []Difference {
	own := map[string]bool{}
	for _, difference := range written {
		own["config."+normalPath(strings.TrimPrefix(difference.Path, "config."))] = true
	}
	all := slices.Clone(written)
	for _, difference := range merged {
		if difference.Inherited = !own[difference.Path]; difference.Inherited {
			all = append(all, difference)
		}
	}
	return all
}

func differences(before, after any, at *outline, path string) (found []Difference) {
	if sameValue(before, after) {
		return nil
	}
	was, wasBranch := at.branch(before)
	is, isBranch := at.branch(after)
	names := maps.Clone(was)
	if names == nil {
		names = object{}
	}
	maps.Copy(names, is)
	if (wasBranch || before == nil) && (isBranch || after == nil) && len(names) > 0 {
		for _, name := range sortedNames(names) {
			found = append(found, differences(was[name], is[name], at.field(name), setting.Join(path, name))...)
		}
		return found
	}
	return []Difference{{Path: path, Before: at.maskedJSON(before), After: at.maskedJSON(after)}}
}

func (o *outline) maskedJSON(value any) json.RawMessage {
	if value == nil {
		return nil
	}
	return encode(o.rewriteSecrets(cloneValue(value), maskValue))
}

// Origin says where one value of a deduced config comes from.
type Origin struct {
	// Path is relative to config.
	Path string `json:"path"`
	// Value is masked.
	Value json.RawMessage `json:"value"`
	// Configuration is empty for the subscriber's own value.
	Configuration string `json:"configuration,omitempty"`
}

// Origins lists every value of a stored subscriber's deduced config, by path.
func (s *Subscriber) Origins(configurations map[string]*Configuration) []Origin {
	inherited, _, _ := s.inherit(configurations)
	own, _ := s.own()
	sources := map[string]string{}
	note := func(values object, source string) {
		for _, leaf := range differences(nil, values, configOutline(), "") {
			sources[leaf.Path] = source
		}
	}
	for _, id := range s.References {
		if c := configurations[id]; c != nil {
			note(c.fragment.values, NameIn(NamespaceOf(s.ID), id))
		}
	}
	note(own.values, "")
	merged := merge(inherited, own)
	leaves := differences(nil, merged.shown(), configOutline(), "")
	origins := make([]Origin, len(leaves))
	for i, leaf := range leaves {
		origins[i] = Origin{Path: leaf.Path, Value: leaf.After, Configuration: sources[normalPath(leaf.Path)]}
	}
	return origins
}
