package expression

import (
	"regexp"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// function computes a result from arguments, none of which is an error. A
// method's first is its target. It returns nil if it cannot take their types.
type function func(m *meter, args []ref.Val) ref.Val

// adapt makes one of CEL's functions metered and exact.
func adapt(name string, library function) function {
	own := metered(name, library)
	switch name {
	case "string", "int", "uint":
		return func(m *meter, args []ref.Val) ref.Val { return convert(m, name, args, own) }
	case "bytes":
		return withArguments(plainBytes, own)
	case "timestamp", "double":
		return withArguments(plainNumber, own)
	case "optional.of", "value", "first", "last":
		return library
	case "optional.ofNonZeroValue":
		return func(m *meter, args []ref.Val) ref.Val {
			if library(m, []ref.Val{plain(args[0])}).(*types.Optional).HasValue() {
				return types.OptionalOf(args[0])
			}
			return types.OptionalNone
		}
	case "join":
		return join
	case "format":
		return func(m *meter, args []ref.Val) ref.Val { return format(m, args, own) }
	case "json.parse":
		return parseJSON
	case "json.encode":
		return encodeJSON
	}
	if name == "-_" || strings.HasPrefix(name, "math.") {
		return func(m *meter, args []ref.Val) ref.Val { return calculate(m, name, args, own) }
	}
	return own
}

func withArguments(change func(ref.Val) ref.Val, next function) function {
	return func(m *meter, args []ref.Val) ref.Val {
		m.read(lengthOf(args[0]))
		args[0] = change(args[0])
		return next(m, args)
	}
}

// metered gives a function plain arguments, and counts what it reads and makes.
func metered(name string, library function) function {
	return func(m *meter, args []ref.Val) ref.Val {
		for i := range args {
			args[i] = plain(args[i])
		}
		made := chargeBefore(m, name, args)
		result := library(m, args)
		m.allocate(max(0, lengthOf(result)-made))
		return result
	}
}

// chargeBefore covers the functions whose time or result can be as large as the
// product of their arguments. It returns the memory that it has counted.
func chargeBefore(m *meter, name string, args []ref.Val) (made int) {
	var texts [3]string
	for i, arg := range args[:min(len(args), len(texts))] {
		text, _ := arg.(types.String)
		texts[i] = string(text)
	}
	times := func(countArgument int) int {
		count := strings.Count(texts[0], texts[1])
		if most, given := args[len(args)-1].(types.Int); given && most >= 0 && len(args) > countArgument {
			return min(count, int(most))
		}
		return count
	}
	read := len(texts[0]) + len(texts[1])
	switch name {
	case "startsWith", "endsWith":
		read = len(texts[1])
	case "indexOf", "lastIndexOf", "matches":
		read += len(texts[0]) * (len(texts[1]) / 4)
	case "replace":
		made = len(texts[0]) + times(3)*(len(texts[2])-len(texts[1]))
	case "split":
		made = slotBytes * (times(2) + 1)
	case "optional.unwrap", "unwrapOpt":
		if given, isList := args[0].(traits.Lister); isList {
			made = slotBytes * sizeOf(given)
		}
	}
	m.read(read)
	m.allocate(made)
	return made
}

// convert turns a payload's number into text or an integer without a double between.
func convert(m *meter, to string, args []ref.Val, library function) ref.Val {
	if !isRounded(args[0]) {
		return library(m, args)
	}
	m.read(lengthOf(args[0]))
	number := decimalOf(args[0])
	if to == "string" {
		m.allocate(lengthOf(args[0]))
		return types.String(number.String())
	}
	args[0] = types.String(number.truncated().String())
	return library(m, args)
}

func join(m *meter, args []ref.Val) ref.Val {
	var between types.String
	given, valid := args[0].(traits.Lister)
	if valid && len(args) > 1 {
		between, valid = plain(args[1]).(types.String)
	}
	if !valid {
		return nil
	}
	var joined []byte
	for element := range elements(given) {
		text, isText := plain(element).(types.String)
		if !isText {
			return faultf("join needs strings, and the list holds %s", describe(element))
		}
		m.step(stepsPerElement)
		m.allocate(len(text) + len(between))
		joined = append(append(joined, text...), between...)
	}
	return types.String(joined[:max(0, len(joined)-len(between))])
}

// roundingClause is a clause of format that asks for a number to be rounded.
var roundingClause = regexp.MustCompile(`%[.0-9]*[fe]`)

func format(m *meter, args []ref.Val, library function) ref.Val {
	scalar := plainOrDigits
	if pattern, _ := plain(args[0]).(types.String); roundingClause.MatchString(string(pattern)) {
		scalar = plain
	}
	args[1] = copyForLibrary(m, args[1], func(value ref.Val) ref.Val {
		// One double can take hundreds of digits.
		if value.Type() == types.DoubleType {
			m.allocate(maxZeros)
		}
		if value.Type() == types.StringType && isNumber(value) {
			return plainNumber(value)
		}
		return scalar(value)
	})
	return library(m, args)
}

// copyForLibrary makes CEL's own lists and maps, of plain values, for a function
// that looks into them.
func copyForLibrary(m *meter, value ref.Val, scalar func(ref.Val) ref.Val) ref.Val {
	m.allocate(slotBytes + lengthOf(value))
	switch collection := value.(type) {
	case traits.Lister:
		var values []ref.Val
		for element := range elements(collection) {
			values = append(values, copyForLibrary(m, element, scalar))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, values)
	case traits.Mapper:
		values := map[ref.Val]ref.Val{}
		for key := range elements(collection) {
			m.allocate(2*slotBytes + lengthOf(key))
			values[key] = copyForLibrary(m, collection.Get(key), scalar)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, values)
	}
	return scalar(value)
}

func parseJSON(m *meter, args []ref.Val) ref.Val {
	text, isText := plain(args[0]).(types.String)
	if !isText || len(args) > 1 {
		return nil
	}
	m.read(len(text))
	m.allocate(2 * len(text))
	value, err := parse([]byte(text), nil, new(object))
	if err != nil {
		return types.OptionalNone
	}
	return types.OptionalOf(value)
}

func encodeJSON(m *meter, args []ref.Val) ref.Val {
	var text []byte
	err := measure(m, args[0])
	if err == nil {
		text, err = valueOf(args[0]).appendNested(nil)
	}
	if err != nil {
		return types.WrapErr(fault{err})
	}
	return types.String(text)
}

// maxRegexSize is in instructions of a compiled pattern.
const maxRegexSize = 2000

func compilePattern(pattern ref.Val) (*regexp.Regexp, ref.Val) {
	text, isText := pattern.(types.String)
	if !isText {
		return nil, nil
	}
	if len(text) > maxLength {
		return nil, faultf("the pattern of matches has %d bytes; the limit is %d", len(text), maxLength)
	}
	compiled, err := types.CompileRegexWithLimit(string(text), maxRegexSize)
	if err != nil {
		return nil, faultf("matches cannot use the pattern %s: %.200s", strconv.Quote(shorten(string(text))), err)
	}
	return compiled, nil
}

// matches compiles a pattern for each message, unless it is given one.
func matches(constant *regexp.Regexp) function {
	return func(m *meter, args []ref.Val) ref.Val {
		pattern := constant
		if pattern == nil {
			m.step(maxRegexSize)
			var failure ref.Val
			if pattern, failure = compilePattern(args[1]); pattern == nil {
				return failure
			}
		}
		if text, isText := args[0].(types.String); isText {
			return types.Bool(pattern.MatchString(string(text)))
		}
		return nil
	}
}
