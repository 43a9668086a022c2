package spec

import (
	"slices"

	"subfleet/internal/setting"
)

// spelling is another place where AMBSS's documents put a setting.
type spelling struct {
	written, normal string
	// kept means that a deduced read shows it as written, since AMBSS's clients
	// look for it there.
	kept bool
}

// spellings apply from top to bottom.
var spellings = []spelling{
	{written: "brokerConfig.factory", normal: "factory"},
	{written: "brokerConnection", normal: "brokerConfig.brokerConnection"},
	{written: "subscribeTopic", normal: "brokerConfig.subscribeTopic"},
	{written: "name", normal: "brokerConfig.subscribeTopic.queue.name"},
	{written: "declarePassive", normal: "brokerConfig.subscribeTopic.queue.declarePassive"},
	{written: "handler.adeliaPgm", normal: "adeliaPgm"},
	{written: "adeliaPgm.objectFileName", normal: "handler.program.name", kept: true},
	{written: "adeliaPgm.parameters", normal: "handler.program.args", kept: true},
	{written: "adeliaPgm.javaPackage", normal: "handler.program.javaPackage", kept: true},
	{written: "adeliaPgm.adeliaPoolName", normal: "handler.program.adeliaPoolName", kept: true},
	{written: "adeliaPgm.customObjectMapper", normal: "decoder.format", kept: true},
}

// fragment is a config, or part of one, normalised and without nulls.
type fragment struct {
	values object
	// spelled are the spellings that it was written with.
	spelled []spelling
}

func normalise(written object) (fragment, setting.Problems) {
	var problems setting.Problems
	f := fragment{values: withoutNulls(written, configOutline())}
	for _, s := range spellings {
		value := take(f.values, s.written)
		if value == nil {
			continue
		}
		f.spelled = append(f.spelled, s)
		if clash := addWithoutClash(f.values, nested(s.normal, value), configOutline(), ""); clash != "" {
			problems.Add(s.written, "is another spelling of %s, which is given too; keep one of them", clash)
		}
	}
	if leftover, isObject := f.values["adeliaPgm"].(object); isObject {
		for _, name := range sortedNames(leftover) {
			problems.Add("adeliaPgm."+name, "%s", setting.Unknown("field", name, configOutline().field("adeliaPgm").names))
		}
	} else if value := f.values["adeliaPgm"]; value != nil {
		problems.Add("adeliaPgm", "%s", setting.Mismatch("an object", value))
	}
	delete(f.values, "adeliaPgm")
	return f, problems
}

// addWithoutClash adds from to into, and returns a path at which they disagree, if any.
func addWithoutClash(into, from object, at *outline, path string) (clash string) {
	for _, name := range sortedNames(from) {
		inner := at.field(name)
		present, presentBranches := inner.branch(into[name])
		added, addedBranches := inner.branch(from[name])
		switch {
		case into[name] == nil:
			into[name] = from[name]
		case presentBranches && addedBranches:
			if deeper := addWithoutClash(present, added, inner, setting.Join(path, name)); deeper != "" {
				clash = deeper
			}
		case !sameValue(into[name], from[name]):
			clash = setting.Join(path, name)
		}
	}
	return clash
}

// shown returns a copy of the values with the kept spellings put back.
func (f fragment) shown() object {
	values := clone(f.values)
	for _, s := range f.spelled {
		if !s.kept {
			continue
		}
		if value := take(values, s.normal); value != nil {
			addWithoutClash(values, nested(s.written, value), configOutline(), "")
		}
	}
	return values
}

// respell gives problems the paths that the user wrote in document.
func (f fragment) respell(problems setting.Problems, document object) setting.Problems {
	for i := range problems {
		for _, s := range slices.Backward(f.spelled) {
			rest, inside := below(problems[i].Path, s.normal)
			// A section may be split between its two places.
			if inside && (s.kept || valueAt(document, problems[i].Path) == nil) {
				problems[i].Path = s.written + rest
			}
		}
	}
	return problems
}

func normalPath(path string) string {
	for _, s := range spellings {
		if rest, inside := below(path, s.written); inside {
			path = s.normal + rest
		}
	}
	return path
}
