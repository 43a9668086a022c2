package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"subfleet/api"
	"subfleet/internal/destinations"
)

type busFlags struct {
	BusOpen          []string      `enum:"flexberry,rembus,des" placeholder:"DIALECT" help:"Serve flexberry, rembus or des to callers that send no credentials."`
	RembusListen     string        `placeholder:"ADDRESS" help:"Also serve Rembus at the root of this address."`
	RembusTimeout    time.Duration `default:"10s" help:"How long a Rembus call may take."`
	AllowDestination []string      `placeholder:"RULE" help:"Let Rembus calls go only to these networks or hosts, such as 10.0.0.0/8 or *.example.com."`
	DenyDestination  []string      `placeholder:"RULE" help:"Refuse these networks or hosts, besides link-local addresses."`
}

func (f *busFlags) options(ctx context.Context) (api.BusOptions, error) {
	rules, err := destinations.New(f.AllowDestination, f.DenyDestination)
	if err != nil {
		return api.BusOptions{}, err
	}
	options := api.BusOptions{Open: f.BusOpen, Dial: rules.Dial, CallTimeout: f.RembusTimeout, LogLevel: &logLevel}
	if f.RembusListen != "" {
		if options.RembusListener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.RembusListen); err != nil {
			return options, fmt.Errorf("opening --rembus-listen: %w", err)
		}
	}
	return options, nil
}
