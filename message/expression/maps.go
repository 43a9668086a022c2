package expression

import (
	"fmt"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"subfleet/message/jsonscan"
)

// The maps that an expression builds keep the order in which their keys are written.
// Of equal keys, the first gives the place and the last the value.

// record is the value of a map literal whose keys are constant strings, as most
// bodies are. It costs a fraction of a Go map.
type record struct {
	mapKind
	*layout
	values []ref.Val
}

// layout is what all records of one literal share.
type layout struct {
	names []string
	// written has each name as JSON, with its colon.
	written []string
	places  map[string]int
}

func (r *record) Find(key ref.Val) (ref.Val, bool) {
	name, isString := key.(types.String)
	if i, found := r.places[string(name)]; isString && found {
		return r.values[i], true
	}
	return nil, false
}

func (r *record) Get(key ref.Val) ref.Val      { return get(r, key) }
func (r *record) Contains(key ref.Val) ref.Val { return has(r, key) }
func (r *record) Size() ref.Val                { return types.Int(len(r.names)) }
func (r *record) IsZeroValue() bool            { return len(r.names) == 0 }

func (r *record) Iterator() traits.Iterator {
	return &iterator{size: len(r.names), at: func(i int) ref.Val { return types.String(r.names[i]) }}
}

// dictionary is the value of any other map literal.
type dictionary struct {
	traits.Mapper
	keys []ref.Val
}

func (d *dictionary) IsZeroValue() bool { return len(d.keys) == 0 }

func (d *dictionary) Iterator() traits.Iterator {
	return &iterator{size: len(d.keys), at: func(i int) ref.Val { return d.keys[i] }}
}

// checkNames refuses keys such as 1 and "1", of which a reader of JSON would keep only one.
func (d *dictionary) checkNames() error {
	seen := make(map[string]bool, len(d.keys))
	for _, key := range d.keys {
		name, _ := scalarText(key) // Every key is a scalar.
		if seen[name] {
			return fmt.Errorf("a map has two keys that are both written %.40q", name)
		}
		seen[name] = true
	}
	return nil
}

// mapExec takes keys and values in turn. optional says of each entry whether it has a ?.
func mapExec(parts []part, optional []bool) func(*frame) ref.Val {
	shared := &layout{places: map[string]int{}}
	var values []part
	for entry := range slices.Chunk(parts, 2) {
		key, isConstant := entry[0].(interpreter.InterpretableConst)
		if !isConstant || key.Value().Type() != types.StringType || slices.Contains(optional, true) {
			return dictionaryExec(parts, optional)
		}
		name := string(key.Value().(types.String))
		if place, repeated := shared.places[name]; repeated {
			values[place] = entry[1]
			continue
		}
		shared.places[name], values = len(values), append(values, entry[1])
		shared.names, shared.written = append(shared.names, name), append(shared.written, string(jsonscan.AppendString(nil, []byte(name)))+":")
	}
	return buildExec(values, func(values []ref.Val) ref.Val { return &record{layout: shared, values: values} })
}

func dictionaryExec(parts []part, optional []bool) func(*frame) ref.Val {
	return countedExec(func(f *frame) ref.Val {
		values, failure := execAll(f, parts)
		if failure != nil {
			return failure
		}
		built, byKey := &dictionary{}, make(map[ref.Val]ref.Val, len(optional))
		for i, isOptional := range optional {
			key, value := values[2*i], values[2*i+1]
			if isOptional {
				given, fits := value.(*types.Optional)
				if !fits {
					return faultf("an entry with ? needs an optional value, such as json.?name, and has %s", describe(value))
				}
				if !given.HasValue() {
					continue
				}
				value = given.GetValue()
			}
			if byKey[key] == nil {
				built.keys = append(built.keys, key)
			}
			byKey[key] = value
		}
		built.Mapper = types.NewRefValMap(types.DefaultTypeAdapter, byKey)
		return built
	})
}
