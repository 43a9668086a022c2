// Package protobuf turns Protobuf's wire format into its standard JSON mapping.
//
// protocompile reads the schemas and protowire the bytes. The JSON is written
// here, and tested against protojson, since that needs a tree of dynamic
// messages that takes a hundred times the size of a message with many small parts.
package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Source is a .proto file with those that it imports.
type Source struct {
	// Text is the file, or its FileDescriptorProto in base64, as some clients
	// store it in a registry.
	Text string
	// Imports holds other files in the same forms, by the path that imports them.
	Imports map[string]string
	// ProtoNames keeps the names of fields as written, in place of lowerCamelCase.
	ProtoNames bool
}

// mainPath is the name of Source.Text in errors.
const mainPath = "schema"

// Compile checks a file and prepares all of its messages.
func Compile(source Source) (*File, error) {
	main, listsMapEntries, err := parse(mainPath, source.Text)
	if err != nil {
		return nil, err
	}
	resolver := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if path == mainPath {
			return main, nil
		}
		return source.find(path)
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), mainPath)
	if err != nil {
		return nil, err
	}
	return newFile(files[0], source.ProtoNames, listsMapEntries), nil
}

func (s Source) find(path string) (found protocompile.SearchResult, err error) {
	text, given := s.Imports[path]
	if !given {
		text, given = confluentFiles[path]
	}
	// Google's files import each other as they were compiled in, so a copy of one would clash.
	if strings.HasPrefix(path, "google/protobuf/") || strings.HasPrefix(path, "google/type/") {
		if found.Desc, err = protoregistry.GlobalFiles.FindFileByPath(path); err == nil {
			return found, nil
		}
	}
	if !given {
		return found, fmt.Errorf("the import %q is missing", path)
	}
	found, _, err = parse(path, text)
	return found, err
}

// parse also reports whether the file lists the entries of its maps as messages.
func parse(path, text string) (found protocompile.SearchResult, listsMapEntries bool, err error) {
	if serialized, err := base64.StdEncoding.DecodeString(text); err == nil {
		found.Proto = new(descriptorpb.FileDescriptorProto)
		if proto.Unmarshal(serialized, found.Proto) != nil {
			return found, false, errors.New("it is not the text of a .proto file")
		}
		found.Proto.Name = &path
		addJSONNames(found.Proto.MessageType)
		return found, true, nil
	}
	faults := reporter.NewHandler(nil)
	if found.AST, err = parser.Parse(path, strings.NewReader(text), faults); err != nil {
		return found, false, err
	}
	unchecked, err := parser.ResultFromAST(found.AST, false, faults)
	if err != nil {
		return found, false, err
	}
	if file := unchecked.FileDescriptorProto(); adoptMapEntries(file.MessageType) {
		return protocompile.SearchResult{Proto: file}, true, nil
	}
	return found, false, nil
}

// addJSONNames fills in what Python leaves out of a descriptor, and protocompile needs.
func addJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.Field {
			if f.JsonName == nil {
				f.JsonName = new(lowerCamelCase(f.GetName()))
			}
		}
		addJSONNames(m.NestedType)
	}
}

func lowerCamelCase(name string) string {
	var joined []byte
	for i, c := range []byte(name) {
		if i > 0 && name[i-1] == '_' && c >= 'a' && c <= 'z' {
			c -= 'a' - 'A'
		}
		if c != '_' {
			joined = append(joined, c)
		}
	}
	return string(joined)
}

// adoptMapEntries mends the text that Confluent's registry makes of a descriptor.
// It writes a map as a message with the option map_entry, which compilers refuse.
func adoptMapEntries(messages []*descriptorpb.DescriptorProto) (found bool) {
	for _, m := range messages {
		options := m.GetOptions().GetUninterpretedOption()
		if i := slices.IndexFunc(options, func(o *descriptorpb.UninterpretedOption) bool { return o.Name[0].GetNamePart() == "map_entry" }); i >= 0 {
			m.Options.MapEntry, found = new(options[i].GetIdentifierValue() == "true"), true
			m.Options.UninterpretedOption = slices.Delete(options, i, i+1)
		}
		found = adoptMapEntries(m.NestedType) || found
	}
	return found
}

// File is a compiled .proto file. It is safe for concurrent use.
type File struct {
	descriptor      protoreflect.FileDescriptor
	listsMapEntries bool
	// messages holds those of its imports too.
	messages map[protoreflect.FullName]*Message
}

// Named returns the message of that name, with or without the file's package.
// The name may be empty if the file has only one.
func (f *File) Named(name string) (*Message, error) {
	own := f.descriptor.Messages()
	if name == "" && own.Len() == 1 {
		return f.messages[own.Get(0).FullName()], nil
	}
	for _, full := range []string{string(f.descriptor.Package()) + "." + name, strings.TrimPrefix(name, ".")} {
		if found := f.messages[protoreflect.FullName(full)]; found != nil {
			return found, nil
		}
	}
	var names []string
	for i := range own.Len() {
		names = append(names, string(own.Get(i).FullName()))
	}
	return nil, fmt.Errorf("must name one of the schema's messages: %.300s", strings.Join(names, ", "))
}

// At returns the message at a path of indexes, such as [1, 0] for the first one
// inside the second. Java's serializer does not count the entries of maps that
// the text leaves implied, and others do, so the path may fit two messages.
// Then it takes the one that is named preferred.
func (f *File) At(path []int, preferred string) (*Message, error) {
	counting := f.walk(path, true)
	if counting != nil && (f.listsMapEntries || len(path) == 1) {
		return counting, nil
	}
	switch skipping := f.walk(path, false); {
	case counting == nil && skipping == nil:
		return nil, fmt.Errorf("it has no message at the indexes %v", path)
	case skipping == nil || skipping == counting:
		return counting, nil
	case counting == nil:
		return skipping, nil
	default:
		if named, _ := f.Named(preferred); named == counting || named == skipping {
			return named, nil
		}
		return nil, fmt.Errorf("the indexes %v mean %s to Java's serializer and %s to others; set message to the right one", path, skipping.name, counting.name)
	}
}

func (f *File) walk(path []int, countMapEntries bool) *Message {
	var found protoreflect.MessageDescriptor
	within := f.descriptor.Messages()
	for _, index := range path {
		found = nil
		for i := 0; i < within.Len() && found == nil; i++ {
			if m := within.Get(i); countMapEntries || !m.IsMapEntry() {
				if index--; index < 0 {
					found = m
				}
			}
		}
		if found == nil || found.IsMapEntry() {
			return nil
		}
		within = found.Messages()
	}
	return f.messages[found.FullName()]
}
