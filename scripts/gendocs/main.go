// Command gendocs writes the JSON Schema, and the settings tables of the pages
// under docs/, from the tagged structs. Its argument is the repository's root.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"subfleet/spec"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: gendocs REPOSITORY")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "gendocs:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	files, err := generate(root)
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, content, 0o644)) // Pages are for all to read.
	}
	return err
}

// generate returns what each generated file should hold, by its path.
func generate(root string) (map[string][]byte, error) {
	schema, err := spec.FileSchema()
	if err != nil {
		return nil, err
	}
	docs := filepath.Join(root, "docs")
	files := map[string][]byte{filepath.Join(docs, "subfleet.schema.json"): schema}
	return files, fs.WalkDir(os.DirFS(docs), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".md" {
			return err
		}
		page, err := fs.ReadFile(os.DirFS(docs), name)
		if err != nil || !opening.Match(page) {
			return err
		}
		filled, err := fill(page)
		if err != nil {
			return fmt.Errorf("docs/%s: %w", name, err)
		}
		files[filepath.Join(docs, name)] = filled
		return nil
	})
}

var (
	opening = regexp.MustCompile(`(?m)^<!-- settings: (.+) -->$`)
	block   = regexp.MustCompile(opening.String() + `(?s:.*?)^<!-- end settings -->$`)
)

func fill(page []byte) (filled []byte, err error) {
	if len(opening.FindAll(page, -1)) != len(block.FindAll(page, -1)) {
		return nil, errors.New("a settings block lacks its <!-- end settings --> line")
	}
	filled = block.ReplaceAllFunc(page, func(found []byte) []byte {
		subject := string(block.FindSubmatch(found)[1])
		text, tableErr := table(subject)
		err = errors.Join(err, tableErr)
		return fmt.Appendf(nil, "<!-- settings: %s -->\n%s<!-- end settings -->", subject, text)
	})
	return filled, err
}
