//go:build unix

package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const oldestMajor = 14

var versionNumber = regexp.MustCompile(`\d+`)

// installation is a directory that holds initdb and postgres.
type installation struct {
	dir   string
	major int
}

// findInstallations looks on PATH first, then where packages put PostgreSQL.
func findInstallations(ctx context.Context) []installation {
	var programs []string
	if onPath, err := exec.LookPath("initdb"); err == nil {
		programs = append(programs, onPath)
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin",
		"/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
		filepath.Join(CacheDir(), "conda/postgresql/bin"),
	} {
		matches, _ := filepath.Glob(filepath.Join(pattern, "initdb"))
		slices.Reverse(matches)
		programs = append(programs, matches...)
	}

	var found []installation
	for _, program := range programs {
		program, err := filepath.EvalSymlinks(program)
		dir := filepath.Dir(program)
		if err != nil || slices.ContainsFunc(found, func(i installation) bool { return i.dir == dir }) {
			continue
		}
		version, _ := exec.CommandContext(ctx, filepath.Join(dir, "postgres"), "--version").Output()
		if major, _ := strconv.Atoi(string(versionNumber.Find(version))); major >= oldestMajor {
			found = append(found, installation{dir: dir, major: major})
		}
	}
	return found
}

// chooseInstallation returns the directory of programs that can open data, which may not exist yet.
func chooseInstallation(ctx context.Context, data string) (string, error) {
	found := findInstallations(ctx)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if len(found) == 0 {
		return "", fmt.Errorf("PostgreSQL %d or later is not installed: run `apt-get install postgresql` or `brew install postgresql`, or put its initdb and postgres on PATH", oldestMajor)
	}
	content, err := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	if errors.Is(err, os.ErrNotExist) {
		return found[0].dir, nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the version of the data: %w", err)
	}
	major := strings.TrimSpace(string(content))
	for _, candidate := range found {
		if strconv.Itoa(candidate.major) == major {
			return candidate.dir, nil
		}
	}
	return "", fmt.Errorf("%s holds data of PostgreSQL %s, but PostgreSQL %d is installed; the data is untouched: install version %s, convert it with pg_upgrade, or use another data directory",
		data, major, found[0].major, major)
}

// CacheDir is where scripts/install.sh puts programs.
func CacheDir() string {
	if dir := os.Getenv("SUBFLEET_CACHE"); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir()
	return filepath.Join("/", home, ".cache", "subfleet")
}
