package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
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

// Bundle is what one import reads.
type Bundle struct {
	Files     []NamedFile       `json:"files" minItems:"1" maxItems:"100000"`
	Variables map[string]string `json:"variables,omitempty" doc:"Values for ${NAME}. With none, the files are taken as they are."`
}

// NamedFile is one file of a Bundle.
type NamedFile struct {
	Name    string `json:"name,omitempty" maxLength:"4096" doc:"What errors call it."`
	Content []byte `json:"content" doc:"YAML or JSON, in base64."`
}

// BundleOf is a bundle of one file that has no name.
func BundleOf(data []byte) Bundle { return Bundle{Files: []NamedFile{{Content: data}}} }

// File is the objects of one or more YAML or JSON files.
type File struct {
	Configurations []Entry[*Configuration]
	Subscribers    []Entry[*Subscriber]
	Namespaces     []Entry[*Namespace]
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
	file string
	path string
	line int
	node *yaml.Node
	// reported are the paths of the faults that reading found in it.
	reported map[string]bool
}

func (p place) String() string {
	return strings.TrimSuffix(fmt.Sprintf("line %d of %s", p.line, p.file), " of ")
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
	{"namespaces", func(r *fileReader, node *yaml.Node) {
		r.file.Namespaces = append(r.file.Namespaces, readEntries(r, node, "namespaces", namespaceOutline(), newNamespace)...)
	}},
}

// ParseFile is Parse for one file.
func ParseFile(data []byte) (*File, error) { return BundleOf(data).Parse() }

// Parse reads every document of every file. Its error, a setting.Problems, is for
// a file that cannot be read to its end.
func (b Bundle) Parse() (*File, error) {
	var size, values int
	for _, file := range b.Files {
		size, values = size+len(file.Content), values+mostValues(file.Content)
	}
	if size > MaxFileBytes {
		return nil, problem("", "the file has %d bytes; the limit is %s", size, setting.ByteSize(MaxFileBytes))
	}
	if values > maxFileValues {
		return nil, problem("", "the file has more than %d keys and values; split it", maxFileValues)
	}
	if problems := checkVariables(b.Variables); len(problems) > 0 {
		return nil, problems
	}
	r := &fileReader{file: &File{}, ids: map[string]place{}, budget: newBudget(size), variables: b.Variables}
	for _, file := range b.Files {
		if err := r.readFile(file); err != nil {
			return nil, err
		}
	}
	return r.file, nil
}

func (r *fileReader) readFile(file NamedFile) error {
	loader, err := yaml.NewLoader(bytes.NewReader(asYAML(file.Content)), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(2*MaxDepth))))
	if err != nil {
		return err
	}
	r.name, r.hasSection = file.Name, false
	problemsBefore := len(r.file.Problems)
	for r.fatal == nil {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			malformed := malformedYAML(err, file.Content)
			malformed[0].File = r.name
			return malformed
		}
		for _, root := range document.Content {
			r.readDocument(root)
		}
	}
	if r.fatal == nil && !r.hasSection && len(r.file.Problems) == problemsBefore {
		return setting.Problems{{File: r.name, Cause: "the file has no configurations or subscribers section"}}
	}
	return r.fatal.Err()
}

// SortProblems puts the problems of files in the order in which a reader meets them.
func SortProblems(problems setting.Problems) {
	slices.SortStableFunc(problems, func(a, b setting.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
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
		here := place{file: r.name, path: itemPath(section, i), line: m.key.Line, node: m.value}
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
			problems.Add("id", "is given twice; the first is at %s", first)
		} else if len(problems) == 0 {
			r.ids[here.path] = here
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
			located = append(located, setting.Problem{
				Path: setting.Join(p.path, fault.Path), Cause: fault.Cause, File: p.file, Line: lineOf(p.node, fault.Path, p.line),
			})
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
