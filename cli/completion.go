package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Each script passes the line up to the cursor to `subfleet complete`, and falls
// back on file names.
var completionScripts = map[string]string{
	"bash": `_subfleet() { COMPREPLY=($(subfleet complete -- "${COMP_LINE:0:COMP_POINT}")); }
complete -o default -F _subfleet subfleet`,
	"zsh": `_subfleet() { compadd -- $(subfleet complete -- "${words[1,CURRENT-1]} $PREFIX") || _files; }
compdef _subfleet subfleet`,
	"fish": `complete -c subfleet -a '(subfleet complete -- (commandline -cp))'`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Run(s *Session) error {
	_, err := fmt.Fprintln(s.out, completionScripts[c.Shell])
	return err
}

type completeCommand struct {
	Line string `arg:""`
}

func (c *completeCommand) Run(parsed *kong.Context, s *Session) error {
	typed := c.Line[strings.LastIndex(c.Line, " ")+1:]
	var matches strings.Builder
	for _, word := range nextWords(parsed.Model.Node, strings.Fields(strings.TrimSuffix(c.Line, typed)), typed) {
		if word != "" && strings.HasPrefix(word, typed) {
			matches.WriteString(word + "\n")
		}
	}
	_, err := fmt.Fprint(s.out, matches.String())
	return err
}

// nextWords lists the commands, flags or values that may follow the words.
func nextWords(command *kong.Node, words []string, typed string) (next []string) {
	var last string
	for _, last = range words {
		if i := slices.IndexFunc(command.Children, func(child *kong.Node) bool { return child.Name == last }); i >= 0 {
			command = command.Children[i]
		}
	}
	flags := slices.Concat(command.AllFlags(true)...)
	if command.DefaultCmd != nil {
		flags = append(flags, command.DefaultCmd.Flags...)
	}
	for _, flag := range flags {
		if !flag.IsBool() && (last == "--"+flag.Name || last == "-"+string(flag.Short)) {
			return flag.EnumSlice()
		}
		if strings.HasPrefix(typed, "-") {
			next = append(next, "--"+flag.Name)
		}
	}
	for _, child := range command.Children {
		if !child.Hidden {
			next = append(next, child.Name)
		}
	}
	for _, argument := range command.Positional {
		if argument.Enum != "" {
			next = append(next, argument.EnumSlice()...)
		}
	}
	return next
}
