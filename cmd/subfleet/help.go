package main

import "github.com/alecthomas/kong"

// usualSpelling lets what people type first at any program work here too.
func usualSpelling(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	case args[0] == "--version":
		return []string{"version"}
	}
	return args
}

// printHelp leaves the client's flags out of a node's help, where --token and
// --server would pass for settings of the node.
func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	if command := parsed.Selected(); command != nil && command.Group != nil && command.Group.Key == "Nodes" {
		for _, flag := range parsed.Model.Flags {
			flag.Hidden = flag.Group != nil
		}
	}
	return kong.DefaultHelpPrinter(options, parsed)
}
