package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

type versionCommand struct{}

func (versionCommand) Run() error {
	name := version
	// A plain go install gets no linker flag, but Go records the commit.
	if info, ok := debug.ReadBuildInfo(); ok && name == "dev" && info.Main.Version != "(devel)" {
		name = info.Main.Version
	}
	_, err := fmt.Printf("subfleet %s (%s, %s/%s)\n", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
