package sqlhandler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"subfleet/handlers/postgres"
	"subfleet/handlers/postgres/binding"
)

// parameters are the types that the statement takes.
type parameters struct {
	oids  []uint32
	types []*binding.Type
	// targets has, for each parameter, the types that its value must also fit.
	targets [][]*binding.Type
	casts   *casts
	checks  []intervalCheck
	loaded  time.Time
}

// intervalCheck fails if a type such as interval day would cut a parameter short.
type intervalCheck struct {
	parameter int
	sql       string
}

// describe parses the statement for each call, so that it follows a change of its tables.
func (h *Handler) describe(ctx context.Context, conn *pgx.Conn) (*parameters, error) {
	parsed, err := conn.PgConn().Prepare(ctx, "", h.statement, nil)
	if err != nil {
		return nil, postgres.StatementFault(err)
	}
	if len(parsed.ParamOIDs) != len(h.params) {
		return nil, fmt.Errorf("%w: it has %d parameters, and params has %d", postgres.ErrStatement, len(parsed.ParamOIDs), len(h.params))
	}
	p := &parameters{oids: parsed.ParamOIDs, casts: &casts{}, loaded: time.Now()}
	// Calls that start together would each read the casts, and each write to the server's log.
	select {
	case h.describing <- struct{}{}:
		defer func() { <-h.describing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch known := h.known.Load(); {
	case known != nil && slices.Equal(known.oids, p.oids):
		if time.Since(known.loaded) < binding.MaxAge {
			return known, nil
		}
		p.casts = known.casts
	case !h.round && len(p.oids) > 0:
		if p.casts, err = readCasts(ctx, conn, h.statement, p.oids); err != nil {
			return nil, err
		}
	}
	if err := p.loadTypes(ctx, conn); err != nil {
		return nil, err
	}
	if !h.round {
		p.addChecks()
	}
	h.known.Store(p)
	return p, nil
}

func (p *parameters) loadTypes(ctx context.Context, conn *pgx.Conn) error {
	var declared []binding.Declared
	for _, oid := range p.oids {
		declared = append(declared, binding.Declared{OID: oid, Modifier: -1})
	}
	for _, cast := range p.casts.all {
		declared = append(declared, binding.Declared{OID: cast.Type, Modifier: cast.Modifier})
	}
	types, err := binding.Load(ctx, conn, declared)
	if err != nil {
		return err
	}
	p.types, p.targets = types[:len(p.oids)], make([][]*binding.Type, len(p.oids))
	for i, cast := range p.casts.all {
		if target := p.types[cast.Parameter].CastTo(types[len(p.oids)+i]); target != nil {
			p.targets[cast.Parameter] = append(p.targets[cast.Parameter], target)
		}
	}
	return nil
}

// addChecks relies on a bad cast to raise an error, which plain SQL cannot.
func (p *parameters) addChecks() {
	for i, own := range p.types {
		for _, t := range append([]*binding.Type{own}, p.targets[i]...) {
			if !t.DropsFields() {
				continue
			}
			sent := "ARRAY[$1::text::interval]"
			if t.IsArray() {
				sent = "$1::text::interval[]"
			}
			p.checks = append(p.checks, intervalCheck{i, fmt.Sprintf(`SELECT format('%s = %%s would be cut to %%s; set round to store that', sent, stored)::int
				FROM unnest(%s) sent, pg_catalog.interval(sent, %d) stored WHERE sent <> stored`, paramName(i), sent, t.Modifier())})
		}
	}
}

func paramName(i int) string { return fmt.Sprintf("params[%d]", i) }
