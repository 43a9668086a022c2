package spec

import (
	"encoding/json"
	"maps"
	"slices"
)

// Standalone returns the document of one of the file's subscribers, with the file's own
// configurations merged into it, so that it can be tried before any of them is saved.
// The error is a setting.Problems.
func (f *File) Standalone(entry Entry[*Subscriber]) (json.RawMessage, error) {
	s := entry.Value
	var fragments []fragment
	var saved []any
	for i, id := range s.References {
		held := slices.IndexFunc(f.Configurations, func(c Entry[*Configuration]) bool { return c.Value.ID == id })
		switch {
		case held >= 0 && !s.ofDefault[i]:
			configuration := f.Configurations[held]
			if problems := configuration.Value.normalise(); len(problems) > 0 {
				return nil, configuration.Locate(problems)
			}
			fragments = append(fragments, configuration.Value.fragment)
		case len(fragments) > 0:
			return nil, entry.Locate(problem("config.$ref", "has %q, which the files do not hold, after one that they do; add its file", id))
		case s.ofDefault[i]:
			saved = append(saved, sharedPrefix+referencePrefix+id)
		default:
			saved = append(saved, referencePrefix+id)
		}
	}
	own, problems := s.own()
	if len(fragments) == 0 || len(problems)+len(s.problems) > 0 {
		// Whoever accepts it reports the problems.
		return s.JSON(), nil
	}
	config := merge(append(fragments, own)...).shown()
	if saved != nil {
		config["$ref"] = saved
	}
	document := maps.Clone(s.document)
	document["config"] = config
	return encode(document), nil
}
