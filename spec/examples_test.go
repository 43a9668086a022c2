package spec

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	yamlBlock  = regexp.MustCompile("(?ms)^```ya?ml\n(.*?)^```")
	hasSection = regexp.MustCompile(`(?m)^(subscribers|configurations):`)
)

func compileSchema(t *testing.T) func(document []byte) error {
	text, err := FileSchema()
	require.NoError(t, err)
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("subfleet.schema.json", parsed))
	schema, err := compiler.Compile("subfleet.schema.json")
	require.NoError(t, err)
	return func(document []byte) error {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
		require.NoError(t, err)
		return schema.Validate(value)
	}
}

func TestSchemaFindsSlips(t *testing.T) {
	validate := compileSchema(t)
	require.NoError(t, validate([]byte(`{"subscribers":{"s":`+secretive+`}}`)))
	for _, config := range []string{
		`"factory":{"id":"kafak"}`, `"delivery":{"timeout":30}`, `"handler":{"http":{"ur":"x"}}`,
		`"factory":{"id":"nats"},"brokerConfig":{"subscribeTopic":{"topics":["t"]}}`,
	} {
		assert.Error(t, validate([]byte(`{"subscribers":[`+subscriber(config)+`]}`)), config)
	}
}

// An example may reference the configurations of those before it on its page.
func TestExamplesAreValid(t *testing.T) {
	validate, root, checked := compileSchema(t), os.DirFS(".."), 0
	check := func(name string, text []byte, in AcceptOptions) {
		checked++
		file, err := ParseFile(text)
		if !assert.NoError(t, err, name) {
			return
		}
		problems := file.Problems
		for _, entry := range file.Configurations {
			accepted, found := entry.Value.Accept(nil, in.Keys)
			in.Configurations[accepted.ID], problems = accepted, append(problems, entry.Locate(found)...)
			assert.NoError(t, validate([]byte(`{"configurations":[`+string(entry.Value.JSON())+`]}`)), name)
		}
		for _, entry := range file.Subscribers {
			_, found := entry.Value.Accept(in)
			problems = append(problems, entry.Locate(found)...)
			assert.NoError(t, validate([]byte(`{"subscribers":[`+string(entry.Value.JSON())+`]}`)), name)
		}
		assert.NoError(t, problems.Err(), name)
	}
	visit := func(name string, _ fs.DirEntry, err error) error {
		if name == "examples/teams" {
			// Its files need variables and namespaces; the tests of cli deploy them.
			return fs.SkipDir
		}
		extension := path.Ext(name)
		if err != nil || extension != ".md" && extension != ".yaml" && extension != ".yml" {
			return err
		}
		text, err := fs.ReadFile(root, name)
		examples := [][][]byte{{nil, text}}
		if extension == ".md" {
			examples = yamlBlock.FindAllSubmatch(text, -1)
		}
		in := configured(t)
		for _, example := range examples {
			if hasSection.Match(example[1]) {
				check(name, example[1], in)
			}
		}
		return err
	}
	starts, err := fs.Glob(root, "*.md")
	require.NoError(t, err)
	for _, start := range append(starts, "docs", "examples") {
		require.NoError(t, fs.WalkDir(root, start, visit))
	}
	assert.Positive(t, checked)
}
