package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// Filter selects from a list. A field that is left out selects all.
type Filter struct {
	// Patterns must match the whole value; a value that is not set matches none.
	// FactoryID matches the id as written, or subfleet's own for that broker.
	ID, AdeliaPoolName, FactoryID, ObjectFileName, JavaPackage, CustomObjectMapper string
	// Set is the name of an import's set.
	Set string

	// These are for subscribers only. StateCode is 1, 2 or 3, and Configuration
	// one that they reference, which must exist.
	StateCode            int
	Phase, Configuration string

	// After is the Next of the page before. Limit bounds a page.
	After string
	Limit int
}

// Page is part of a list, in the order of the ids.
type Page[T any] struct {
	// Items is never nil.
	Items []T
	// Next is empty on the last page.
	Next string
	// Total counts the matches of all pages.
	Total int
}

const maxPatternBytes = 1000

// pattern is nil for one that was left out.
type pattern struct{ whole *regexp.Regexp }

func (p pattern) matches(value string) bool {
	return p.whole == nil || value != "" && p.whole.MatchString(value)
}

type matcher struct {
	id, pool, factory, program, javaPackage, mapper pattern
}

func (f Filter) compile() (matcher, error) {
	var problems setting.Problems
	compile := func(name, text string) pattern {
		if len(text) > maxPatternBytes {
			problems.Add(name, "the pattern has %d bytes; the limit is %d", len(text), maxPatternBytes)
			return pattern{}
		}
		// Alone first, since "a)|(b" would pass within the parentheses.
		_, err := regexp.Compile(text)
		var p pattern
		if err == nil && text != "" {
			p.whole, err = regexp.Compile(`^(?:` + text + `)$`)
		}
		if err != nil {
			problems.Add(name, "%s", err)
		}
		return p
	}
	m := matcher{
		id: compile("id", f.ID), pool: compile("adeliaPoolName", f.AdeliaPoolName), factory: compile("factory.id", f.FactoryID),
		program: compile("adeliaPgm.objectFileName", f.ObjectFileName), javaPackage: compile("adeliaPgm.javaPackage", f.JavaPackage),
		mapper: compile("adeliaPgm.customObjectMapper", f.CustomObjectMapper),
	}
	if f.StateCode < 0 || f.StateCode > 3 {
		problems.Add("state.code", "must be 1 (stopped), 2 (started) or 3 (deleted)")
	}
	if f.Phase != "" && !slices.Contains(wire.Phases, f.Phase) {
		problems.Add("state.phase", "must be one of %s", strings.Join(wire.Phases, ", "))
	}
	if f.Limit < 0 {
		problems.Add("limit", "must not be negative")
	}
	checkSet(f.Set, &problems)
	return m, invalid("the filter", problems.Err())
}

func checkSet(set string, problems *setting.Problems) {
	if set != "" && !spec.ValidID(set) {
		problems.Add("set", "must be a name of letters, digits and _ . : @ + ~ = -")
	}
}

func (m matcher) matches(fullID string, traits spec.Traits) bool {
	_, id := spec.SplitFullID(fullID)
	if !m.factory.matches(traits.FactoryID) {
		if factory, _ := spec.FindFactory(traits.FactoryID); factory.ID == traits.FactoryID || !m.factory.matches(factory.ID) {
			return false
		}
	}
	return m.id.matches(id) && m.pool.matches(traits.AdeliaPoolName) && m.program.matches(traits.ObjectFileName) &&
		m.javaPackage.matches(traits.JavaPackage) && m.mapper.matches(traits.CustomObjectMapper)
}

// pageBounds returns the bounds of the page among sorted full ids.
func (f Filter) pageBounds(namespace string, ids []string) (from, to int, next string) {
	from, found := slices.BinarySearch(ids, spec.FullID(namespace, "")+f.After)
	if found {
		from++
	}
	if f.Limit == 0 || f.Limit >= len(ids)-from {
		return from, len(ids), ""
	}
	return from, from + f.Limit, spec.NameIn(namespace, ids[from+f.Limit-1])
}

// Configurations lists those that match.
func (c *Catalog) Configurations(ctx context.Context, filter Filter) (page Page[Configuration], err error) {
	m, err := filter.compile()
	if err != nil {
		return page, err
	}
	rows, err := db.New(c.pool).ListConfigurations(ctx, auth.NamespaceOf(ctx))
	if err != nil {
		return page, err
	}
	parsed, err := parseConfigurations(rows)
	if err != nil {
		return page, err
	}
	rows = slices.DeleteFunc(rows, func(row db.Configuration) bool {
		return !m.matches(row.ID, parsed[row.ID].Traits()) || filter.Set != "" && filter.Set != orEmpty(row.ImportSet)
	})
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	from, to, next := filter.pageBounds(auth.NamespaceOf(ctx), ids)
	page = Page[Configuration]{Items: []Configuration{}, Next: next, Total: len(ids)}
	for _, row := range rows[from:to] {
		page.Items = append(page.Items, showConfiguration(ctx, row, parsed[row.ID]))
	}
	return page, nil
}

// Subscribers lists those that match. Patterns apply to the deduced form.
func (c *Catalog) Subscribers(ctx context.Context, filter Filter, form Form) (page Page[Subscriber], err error) {
	ids, err := c.SubscriberIDs(ctx, filter)
	if err != nil {
		return page, err
	}
	from, to, next := filter.pageBounds(auth.NamespaceOf(ctx), ids)
	items, err := c.subscribers(ctx, ids[from:to], form)
	return Page[Subscriber]{Items: items, Next: next, Total: len(ids)}, err
}

// SubscriberIDs lists the ids of all that match, in order and without paging.
func (c *Catalog) SubscriberIDs(ctx context.Context, filter Filter) ([]string, error) {
	m, err := filter.compile()
	if err != nil {
		return nil, err
	}
	q := db.New(c.pool)
	if filter.Configuration != "" {
		if _, _, err := readConfiguration(ctx, q, filter.Configuration); err != nil {
			return nil, err
		}
	}
	rows, err := q.ListSubscriberTraits(ctx, db.ListSubscriberTraitsParams{
		FactoryID: filter.FactoryID != "", ObjectFileName: filter.ObjectFileName != "", JavaPackage: filter.JavaPackage != "",
		CustomObjectMapper: filter.CustomObjectMapper != "", AdeliaPoolName: filter.AdeliaPoolName != "",
		Namespace: auth.NamespaceOf(ctx), ImportSet: filter.Set, ConfigurationID: filter.Configuration,
		StateCode: int32(filter.StateCode), // compile bounds it.
	})
	if err != nil {
		return nil, err
	}
	ids := []string{}
	for _, row := range rows {
		if m.matches(row.ID, spec.Traits{
			FactoryID: row.FactoryID, ObjectFileName: row.ObjectFileName, JavaPackage: row.JavaPackage,
			CustomObjectMapper: row.CustomObjectMapper, AdeliaPoolName: row.AdeliaPoolName,
		}) {
			ids = append(ids, row.ID)
		}
	}
	if filter.Phase != "" {
		return q.KeepSubscribersInPhase(ctx, db.KeepSubscribersInPhaseParams{Ids: ids, Phase: filter.Phase})
	}
	slices.Sort(ids)
	return ids, nil
}
