// Package program hands messages to a long-lived executable, as lines of JSON
// on its standard input, and reads its answers from its standard output.
package program

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"subfleet/handlers"
	"subfleet/internal/setting"
)

// Kind is the program handler.
var Kind = handlers.Kind{Name: "program", Title: "Program", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.program.
type Config struct {
	Name           string   `json:"name" required:"true" doc:"An executable file directly in the workers' --programs-dir."`
	Args           []string `json:"args" doc:"Its arguments. No shell reads them."`
	ObeyStop       bool     `json:"obeyStop" default:"true" since:"2" doc:"Let an answer to a message stop the subscriber."`
	JavaPackage    string   `json:"javaPackage" doc:"Passed on in the start event, for AMBSS documents."`
	AdeliaPoolName string   `json:"adeliaPoolName" doc:"Passed on in the start event, for AMBSS documents."`
}

// Traits implements handlers.Config.
func (c *Config) Traits() handlers.Traits { return handlers.Traits{Concurrency: 1, Program: c.Name} }

// Check implements setting.Checker.
func (c *Config) Check() (problems setting.Problems) {
	if strings.ContainsAny(c.Name, "/\\\x00") || strings.HasPrefix(c.Name, ".") || len(c.Name) > 255 {
		problems.Add("name", "must be the name of a file directly in the workers' --programs-dir: no path, and no . at its start")
	}
	for i, arg := range c.Args {
		if strings.ContainsRune(arg, 0) {
			problems.Add(fmt.Sprintf("args[%d]", i), "cannot hold a NUL character")
		}
	}
	return problems
}

// command is made afresh for each start, as the file may have been replaced.
func (c *Config) command(programsDir string) (*exec.Cmd, error) {
	if programsDir == "" {
		return nil, errors.New("this worker has no --programs-dir")
	}
	dir, err := filepath.Abs(programsDir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	file, err := filepath.EvalSymlinks(filepath.Join(dir, c.Name))
	if err != nil {
		return nil, err
	}
	if relative, err := filepath.Rel(dir, file); err != nil || !filepath.IsLocal(relative) {
		return nil, errors.New("it is a link that leads out of --programs-dir; put the file itself there, or a script that runs it")
	}
	cmd := exec.Command(file, c.Args...)
	cmd.Dir = dir
	// Python would otherwise hold its answers back until its buffer is full.
	cmd.Env = []string{"LANG=C.UTF-8", "PYTHONUNBUFFERED=1"}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "TZ"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, nil
}
