package spec

import (
	"maps"
	"slices"
)

// merge lays each fragment over those before it, and changes none of them.
func merge(fragments ...fragment) fragment {
	merged := fragment{values: object{}}
	for _, f := range fragments {
		if handler := objectAt(f.values, "handler"); len(handler) > 0 {
			maps.DeleteFunc(objectAt(merged.values, "handler"), func(kind string, _ any) bool { return handler[kind] == nil })
		}
		dropReplacedPauses(objectAt(merged.values, "delivery.retry"), objectAt(f.values, "delivery.retry"))
		overlay(merged.values, f.values, configOutline())
		merged.spelled = append(merged.spelled, f.spelled...)
	}
	return merged
}

func overlay(base, over object, at *outline) {
	for name, value := range over {
		inner := at.field(name)
		lower, lowerBranches := inner.branch(base[name])
		if upper, upperBranches := inner.branch(value); lowerBranches && upperBranches {
			overlay(lower, upper, inner)
		} else {
			base[name] = cloneValue(value)
		}
	}
}

// subtract removes from own what merging it over inherited would not miss, and
// reports whether there was any.
func subtract(own, inherited object, at *outline) (removed bool) {
	for name, value := range own {
		inner := at.field(name)
		lower, lowerBranches := inner.branch(inherited[name])
		upper, upperBranches := inner.branch(value)
		if lowerBranches && upperBranches {
			removed = subtract(upper, lower, inner) || removed
			if len(upper) > 0 {
				continue
			}
		} else if !sameValue(value, inherited[name]) {
			continue
		}
		delete(own, name)
		removed = true
	}
	return removed
}

func sortedNames[V any](members map[string]V) []string {
	names := slices.AppendSeq(make([]string, 0, len(members)), maps.Keys(members))
	slices.Sort(names)
	return names
}
