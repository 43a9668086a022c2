package spec

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"subfleet/bus"
	"subfleet/internal/setting"
)

// Limits of a file.
const (
	MaxFileBytes = 32 << 20
	// MaxProblems is how many faults are reported at once.
	MaxProblems = 1000
	// maxFileValues bounds the keys and values, as written and once aliases are
	// followed: 80,000 subscribers of 50 each.
	maxFileValues = 4_000_000
)

// File is the configurations and subscribers of a YAML or JSON file.
type File struct {
	Configurations []Entry[*Configuration]
	Subscribers    []Entry[*Subscriber]
	BusTopics      []Entry[*bus.Topic]
	BusClients     []Entry[*bus.Client]
	// Problems are those that reading found. The entries have yet to be accepted,
	// so that all their problems can be reported together with these.
	Problems setting.Problems
}

// Entry is one object of a file.
type Entry[T any] struct {
	Value T
	place
}

// place is where an object stands in a file.
type place struct {
	path string
	line int
	node *yaml.Node
	// reported are the paths of the faults that reading found in it.
	reported map[string]bool
}

// sections are the top-level keys of a file.
var sections = []struct {
	name string
	read func(*fileReader, *yaml.Node)
}{
	{"configurations", func(r *fileReader, node *yaml.Node) {
		r.file.Configurations = append(r.file.Configurations, readEntries(r, node, "configurations", configurationOutline(), newConfiguration)...)
	}},
	{"subscribers", func(r *fileReader, node *yaml.Node) {
		r.file.Subscribers = append(r.file.Subscribers, readEntries(r, node, "subscribers", subscriberOutline(), newSubscriber)...)
	}},
	{"bus", (*fileReader).readBus},
}

// ParseFile reads every document of a file. Its error, a setting.Problems, is for
// a file that cannot be read to its end.
func ParseFile(data []byte) (*File, error) {
	if len(data) > MaxFileBytes {
		return nil, problem("", "the file has %d bytes; the limit is %s", len(data), setting.ByteSize(MaxFileBytes))
	}
	if mostValues(data) > maxFileValues {
		return nil, problem("", "the file has more than %d keys and values; split it", maxFileValues)
	}
	loader, err := yaml.NewLoader(bytes.NewReader(asYAML(data)), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(2*MaxDepth))))
	if err != nil {
		return nil, err
	}
	r := &fileReader{file: &File{}, ids: map[string]int{}, budget: newBudget(len(data))}
	for r.fatal == nil {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, malformedYAML(err, data)
		}
		for _, root := range document.Content {
			r.readDocument(root)
		}
	}
	switch {
	case r.fatal != nil:
		return nil, r.fatal
	case !r.hasSection && len(r.file.Problems) == 0:
		return nil, problem("", "the file has no configurations or subscribers section")
	}
	return r.file, nil
}

func (r *fileReader) readDocument(root *yaml.Node) {
	if isNull(root) {
		return
	}
	if root.Kind != yaml.MappingNode {
		r.report(root, "", "a document must be a map with the keys configurations and subscribers%s", syntaxHint([]byte(root.Value), 1))
		return
	}
	var names []string
	readers := map[string]func(*fileReader, *yaml.Node){}
	for _, section := range sections {
		names, readers[section.name] = append(names, section.name), section.read
	}
	members := r.members(root, nil)
	if slices.ContainsFunc(members, func(m member) bool { return m.name == "id" }) &&
		!slices.ContainsFunc(members, func(m member) bool { return readers[m.name] != nil }) {
		r.report(root, "", "this is a single object; in a file, list it under subscribers or configurations")
		return
	}
	for _, m := range members {
		switch read := readers[m.name]; {
		case read != nil:
			r.hasSection = true
			read(r, resolved(m.value))
		// These hold anchors, or speak to an editor.
		case m.value.Anchor != "", strings.HasPrefix(m.name, "x-"), strings.HasPrefix(m.name, "."), m.name == "$schema":
		default:
			r.report(m.key, setting.Shorten(m.name), "%s (a key that only holds anchors begins with x-)", setting.Unknown("section", m.name, names))
		}
	}
}

// readEntries reads a section, which is a list, or a map keyed by id.
func readEntries[T any](r *fileReader, node *yaml.Node, section string, at *outline, build func(object, string) (T, setting.Problems)) (entries []Entry[T]) {
	var listed []member
	switch {
	case node.Kind == yaml.MappingNode:
		listed = r.members(node, valuePath{{name: section}})
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			listed = append(listed, member{key: item, value: item})
		}
	case !isNull(node):
		r.report(node, section, "must be a list, or a map keyed by id")
	}
	for i, m := range listed {
		here := place{path: itemPath(section, i), line: m.key.Line, node: m.value}
		if m.name != "" {
			here.path = section + "[" + setting.Shorten(m.name) + "]"
		}
		document, faults := r.readObject(m.value, at)
		if id := textAt(document, "id"); (ValidID(id) || strings.HasPrefix(section, "bus.") && bus.CheckTopicID(id) == nil) && m.name == "" {
			here.path = section + "[" + id + "]"
		}
		for _, fault := range faults {
			if here.reported == nil {
				here.reported = map[string]bool{}
			}
			here.reported[fault.Path] = true
			fault.Path = setting.Join(here.path, fault.Path)
			r.add(fault)
		}
		if document == nil {
			continue
		}
		value, problems := build(document, m.name)
		if first, repeated := r.ids[here.path]; repeated && len(problems) == 0 {
			problems.Add("id", "is given twice; the first is at line %d", first)
		} else if len(problems) == 0 {
			r.ids[here.path] = here.line
			entries = append(entries, Entry[T]{value, here})
		}
		r.add(here.Locate(problems)...)
	}
	return entries
}

// Locate gives the problems of an entry their path and line in the file. A field
// that the entry lacks gets the line of the nearest object that should hold it.
func (p place) Locate(problems setting.Problems) (located setting.Problems) {
	for _, fault := range problems[:min(len(problems), MaxProblems)] {
		if !p.reported[fault.Path] {
			located = append(located, setting.Problem{Path: setting.Join(p.path, fault.Path), Cause: fault.Cause, Line: lineOf(p.node, fault.Path, p.line)})
		}
	}
	return located
}

func lineOf(node *yaml.Node, path string, line int) int {
	node, path = resolved(node), strings.TrimPrefix(path, ".")
	if index, rest, found := strings.Cut(strings.TrimPrefix(path, "["), "]"); found && node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
			return lineOf(node.Content[i], rest, node.Content[i].Line)
		}
	}
	if node.Kind != yaml.MappingNode || path == "" {
		return line
	}
	// A field that a merge key brought in gets the line of the map that uses it.
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if rest, inside := below(path, key.Value); inside && key.Value != "" {
			return lineOf(node.Content[i+1], rest, key.Line)
		}
	}
	return line
}
