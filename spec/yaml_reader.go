package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"subfleet/internal/setting"
)

// fileReader turns YAML nodes into JSON values. It reads each scalar as its
// setting asks, where a library would guess: 0123 stays a password, and no
// stays a topic.
type fileReader struct {
	file *File
	// ids holds the place of each entry by its path.
	ids       map[string]place
	variables map[string]string

	// name and hasSection are those of the file being read.
	name       string
	hasSection bool
	// budget is what the file may still expand to, and room what the entry may.
	budget budget
	room   int
	// faults are those of the entry being read, if any.
	faults *setting.Problems
	fatal  setting.Problems
}

type budget struct{ values, bytes int }

// newBudget lets aliases multiply a file as far as a template for each entry
// does, and no further.
func newBudget(fileBytes int) budget {
	return budget{values: min(maxFileValues, 100_000+20*fileBytes), bytes: 8 * MaxFileBytes}
}

func (r *fileReader) spend(node *yaml.Node) bool {
	r.budget.values--
	r.budget.bytes -= len(node.Value)
	r.room -= len(node.Value) + 2
	switch {
	case r.fatal != nil:
	case r.budget.values < 0 || r.budget.bytes < 0:
		r.giveUp(node, "the file expands too far once its aliases are followed; share settings through configurations instead")
	case r.faults != nil && r.room < 0:
		r.giveUp(node, fmt.Sprintf("an entry is larger than %s, with its aliases followed", setting.ByteSize(MaxDocumentBytes)))
	}
	return r.fatal == nil
}

func (r *fileReader) giveUp(node *yaml.Node, cause string) {
	if r.fatal == nil {
		r.fatal = setting.Problems{{File: r.name, Line: node.Line, Cause: cause}}
	}
}

func (r *fileReader) add(problems ...setting.Problem) {
	if r.file.Problems = append(r.file.Problems, problems...); len(r.file.Problems) >= MaxProblems && r.fatal == nil {
		r.fatal = r.file.Problems[:MaxProblems]
	}
}

func (r *fileReader) report(node *yaml.Node, path, format string, args ...any) {
	fault := setting.Problem{Path: path, Cause: fmt.Sprintf(format, args...), File: r.name, Line: node.Line}
	if r.faults == nil {
		r.add(fault)
	} else if len(*r.faults) < MaxProblems {
		*r.faults = append(*r.faults, fault)
	}
}

// readObject reads one entry. The paths of its faults are relative to it.
func (r *fileReader) readObject(node *yaml.Node, at *outline) (document object, faults setting.Problems) {
	r.faults, r.room = &faults, MaxDocumentBytes
	defer func() { r.faults = nil }()
	value := r.value(node, at, nil)
	document, isObject := value.(object)
	if !isObject && len(faults) == 0 {
		r.report(node, "", "%s", setting.Mismatch("a map", value))
	}
	return document, faults
}

func (r *fileReader) value(node *yaml.Node, at *outline, path valuePath) any {
	node = resolved(node)
	if len(path) > MaxDepth {
		r.giveUp(node, fmt.Sprintf("an entry is nested more than %d levels deep, or holds an alias of itself", MaxDepth))
	}
	if !r.spend(node) {
		return nil
	}
	switch node.Kind {
	case yaml.MappingNode:
		members := object{}
		for _, m := range r.members(node, path) {
			inner := at.field(m.name)
			if at.secret() || at != nil && at.fromFile {
				inner = textOutline
			}
			members[m.name] = r.value(m.value, inner, append(path, step{name: m.name}))
		}
		return members
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = r.value(item, at.items(), append(path, step{index: i, inList: true}))
		}
		return items
	default:
		value, err := r.filledScalar(node, at)
		if err != nil {
			r.report(node, path.String(), "%s", err)
		}
		return value
	}
}

var textOutline = &outline{kinds: 1 << setting.KindString}

type member struct {
	name       string
	key, value *yaml.Node
}

// members lists a map's own members, and then those that its merge keys add.
func (r *fileReader) members(node *yaml.Node, path valuePath) []member {
	found := make([]member, 0, len(node.Content)/2)
	r.collectMembers(node, path, &found, map[string]*yaml.Node{}, 0)
	return found
}

// collectMembers notes in owners which map gave each name.
func (r *fileReader) collectMembers(node *yaml.Node, path valuePath, found *[]member, owners map[string]*yaml.Node, depth int) {
	if depth > MaxDepth {
		r.giveUp(node, fmt.Sprintf("merge keys go more than %d levels deep, or merge a map into itself", MaxDepth))
	}
	var sources []*yaml.Node
	visit := &yaml.Node{}
	for i := 0; i+1 < len(node.Content) && r.spend(node.Content[i]); i += 2 {
		key, value := resolved(node.Content[i]), node.Content[i+1]
		switch owner := owners[key.Value]; {
		case key.Kind != yaml.ScalarNode || strings.ContainsRune(key.Value, 0):
			r.report(key, path.String(), "a key must be text; a value in {{ }} needs quotes")
		case key.Value == "<<" && key.Style == 0 && resolved(value).Kind == yaml.SequenceNode:
			sources = append(sources, resolved(value).Content...)
		case key.Value == "<<" && key.Style == 0:
			sources = append(sources, value)
		case owner == visit:
			r.report(key, append(path, step{name: key.Value}).String(), "is given twice")
		case owner == nil:
			owners[key.Value] = visit
			*found = append(*found, member{key.Value, key, value})
		}
	}
	for _, source := range sources {
		if !r.spend(source) {
			return
		}
		if resolved(source).Kind != yaml.MappingNode {
			r.report(source, path.String(), "a merge key takes a map, or a list of maps")
			continue
		}
		r.collectMembers(resolved(source), path, found, owners, depth+1)
	}
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

var (
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)
	// truths are those of YAML 1.1, which AMBSS's files are written in.
	truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

func scalar(node *yaml.Node, at *outline) (any, error) {
	text, tagged := node.Value, node.Style&yaml.TaggedStyle != 0
	wantsText := at.is(setting.KindString) || at.secret()
	wantsNumber := at.is(setting.KindInteger) || at.is(setting.KindNumber)
	switch {
	case strings.ContainsRune(text, 0):
		return nil, errNUL
	case tagged && !strings.Contains("!!str !!int !!float !!bool !!null ", node.ShortTag()+" "):
		return nil, errors.New("has a YAML tag that subfleet does not know; text that begins with ! needs quotes")
	case node.Style&^yaml.TaggedStyle != 0, tagged && node.ShortTag() == "!!str":
		return text, nil
	case text == "" && at.secret():
		return nil, errors.New("is empty; text that begins with #, & or ! needs quotes, and null means no value")
	case isNull(node):
		return nil, nil
	case wantsText && !wantsNumber && !at.is(setting.KindBool):
		return text, nil
	}
	lower := strings.ToLower(text)
	if truth, known := truths[lower]; known && (at.is(setting.KindBool) && !wantsText || lower == strconv.FormatBool(truth)) {
		return truth, nil
	}
	switch {
	case jsonNumber.MatchString(text):
		return plainNumber(text)
	case !wantsNumber || wantsText:
	case leadingZero.MatchString(text):
		return nil, errors.New("begins with a zero, which some read as octal; leave the zero out")
	default:
		if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
			return json.Number(strconv.FormatInt(whole, 10)), nil
		}
		if number, err := strconv.ParseFloat(text, 64); err == nil && node.ShortTag() == "!!float" {
			return plainNumber(strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	return text, nil
}
