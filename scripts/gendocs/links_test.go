package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // With a colon, it leaves the repository.
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	repository := os.DirFS("../..")
	prose := func(name string) string {
		page, err := fs.ReadFile(repository, name)
		require.NoError(t, err)
		return codeBlock.ReplaceAllString(string(page), "")
	}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := fs.Glob(repository, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, pages, pattern)
		for _, page := range pages {
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(page), ""), -1) {
				file, anchor, _ := strings.Cut(match[1], "#")
				target := page
				if file != "" {
					target = path.Join(path.Dir(page), file)
				}
				_, err := fs.Stat(repository, target)
				if assert.NoError(t, err, "%s links to %s", page, match[1]) && anchor != "" {
					assert.Contains(t, anchors(prose(target)), anchor, "%s links to %s", page, match[1])
				}
			}
		}
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
