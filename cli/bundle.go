package cli

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"subfleet/spec"
)

// bundleArguments name the files of an import, and the values of their variables.
type bundleArguments struct {
	Paths []string `arg:"" name:"path" help:"YAML or JSON files, folders of them, or - for standard input."`
	variableFlags
}

type variableFlags struct {
	Var     []string `placeholder:"NAME=VALUE" sep:"none" env:"-" help:"Fill a variable inside the files' values. It outranks --var-file."`
	VarFile []string `placeholder:"FILE" sep:"none" env:"-" help:"Take variables from a file of NAME=VALUE lines."`
}

func (b bundleArguments) names() string { return strings.Join(b.Paths, ", ") }

var variableUse = regexp.MustCompile(`\$\{\w+\}`)

// read returns the files as they are, so that the API's errors name their own lines.
func (b bundleArguments) read(s *Session) (bundle spec.Bundle, err error) {
	if bundle.Variables, err = b.variables(s); err != nil {
		return bundle, err
	}
	paths, err := b.listFiles()
	if err != nil {
		return bundle, err
	}
	size := 0
	for _, path := range paths {
		content, err := s.readFile(path)
		if err != nil {
			return bundle, err
		}
		if size += len(content); size > spec.MaxFileBytes {
			return bundle, failf(exitInvalid, "together the files are over the limit of %d MiB; import fewer at once", spec.MaxFileBytes>>20)
		}
		if use := variableUse.Find(content); use != nil && len(bundle.Variables) == 0 {
			s.notef("No variable was given, so %s in %s stays as it is.", use, path)
		}
		if path == "-" {
			path = ""
		}
		bundle.Files = append(bundle.Files, spec.NamedFile{Name: path, Content: content})
	}
	return bundle, nil
}

// listFiles names each file once, also if two paths lead to it.
func (b bundleArguments) listFiles() (files []string, err error) {
	listed := map[string]bool{}
	for _, path := range b.Paths {
		found := []string{filepath.Clean(path)}
		if info, err := os.Stat(path); err == nil && info.IsDir() && path != "-" {
			if found, err = filesUnder(path); err != nil {
				return nil, err
			}
		}
		for _, file := range found {
			if !listed[file] {
				files, listed[file] = append(files, file), true
			}
		}
	}
	return files, nil
}

func isDocumentFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// filesUnder leaves out hidden files and folders, such as .git and .github.
func filesUnder(folder string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(folder, name)
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return failf(exitFailed, "reading %s: %s", folder, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden, entry.IsDir():
		case isDocumentFile(name):
			files = append(files, path)
		case entry.Type() == fs.ModeSymlink:
			// To pass over it in silence would have --prune delete what it holds.
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				return failf(exitInvalid, "%s is a link to a folder; move it out, and name it as a path of its own", path)
			}
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = failf(exitInvalid, "the folder %s holds no .yaml, .yml or .json file", folder)
	}
	return files, err
}

func (s *Session) readFile(path string) ([]byte, error) {
	source := s.in
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, failf(exitFailed, "%s", err)
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, spec.MaxFileBytes+1))
	if err != nil {
		return nil, failf(exitFailed, "%s", err)
	}
	if len(content) > spec.MaxFileBytes {
		return nil, failf(exitInvalid, "%s is over the limit of %d MiB; split it", path, spec.MaxFileBytes>>20)
	}
	return content, nil
}

// variables quotes no value in its errors, since one may be a secret.
func (b variableFlags) variables(s *Session) (map[string]string, error) {
	variables := map[string]string{}
	for _, path := range b.VarFile {
		content, err := s.readFile(path)
		if err != nil {
			return nil, err
		}
		if err := readVariables(path, content, variables); err != nil {
			return nil, err
		}
	}
	for _, pair := range b.Var {
		name, value, found := strings.Cut(pair, "=")
		if !found || !spec.ValidVariableName(name) {
			return nil, failf(exitInvalid, "--var takes NAME=VALUE, with a name of letters, digits and _")
		}
		variables[name] = value
	}
	for name, value := range variables {
		if !utf8.ValidString(value) {
			return nil, failf(exitInvalid, "the value of the variable %s is not UTF-8", name)
		}
	}
	if len(variables) == 0 && len(b.VarFile) > 0 {
		return nil, failf(exitInvalid, "%s holds no variable", strings.Join(b.VarFile, ", "))
	}
	return variables, nil
}

// readVariables takes the lines of a .env file. It knows no escapes, and expands nothing.
func readVariables(path string, content []byte, into map[string]string) error {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return failf(exitInvalid, "%s: %s", path, err)
	}
	for i, line := range lineEnd.Split(string(content), -1) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := variableLine.FindStringSubmatch(line)
		if parts == nil || !spec.ValidVariableName(parts[1]) {
			return failf(exitInvalid, "%s: line %d: must be NAME=VALUE, on one line and with any quotes closed", path, i+1)
		}
		into[parts[1]] = parts[2] + parts[3] + parts[4]
	}
	return nil
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// variableLine gives a name, and a value in double quotes, in single ones or in none.
var variableLine = regexp.MustCompile(`^(?:export\s+)?(\w+)\s*=\s*?(?:"(.*?)"|'(.*?)'|([^"'\s].*?)??)(?:\s+#.*)?$`)
