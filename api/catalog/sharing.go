package catalog

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"subfleet/api/auth"
	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/spec"
)

// mostCompetitors bounds those that one warning names.
const mostCompetitors = 5

// sharingWarnings returns, by id, a warning for each of these subscribers that
// divides its messages with another. configs holds their deduced configs, which
// outrank the stored ones; a nil config is that of a subscriber being deleted.
func sharingWarnings(ctx context.Context, q *db.Queries, keys *spec.Keyring, configs map[string]json.RawMessage) (map[string]string, error) {
	ids := slices.Sorted(maps.Keys(configs))
	index := sourceIndex{}
	var sources []*spec.Source
	amongAll, amongPatterns := map[string]bool{}, map[string]bool{}
	for _, id := range ids {
		source, err := index.add(id, configs[id], keys)
		if err != nil {
			return nil, err
		}
		if source == nil {
			continue
		}
		sources = append(sources, source)
		searches, byName := source.Searches()
		for _, search := range searches {
			amongAll[search] = true
		}
		amongPatterns[byName] = true
	}
	if len(sources) == 0 {
		return nil, nil
	}
	others, err := q.ListSubscribersOfSources(ctx, db.ListSubscribersOfSourcesParams{
		Namespace: auth.NamespaceOf(ctx), AmongAll: asJSON(amongAll), AmongPatterns: asJSON(amongPatterns), Known: ids,
	})
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if _, err := index.add(other.ID, other.Config, keys); err != nil {
			return nil, err
		}
	}
	warnings := map[string]string{}
	for _, source := range sources {
		if competitors := index.competitorsOf(source); len(competitors) > 0 {
			warnings[source.Subscriber] = source.Warning(strings.Join(competitors, ", "))
		}
	}
	return warnings, nil
}

func asJSON(texts map[string]bool) (values []json.RawMessage) {
	for text := range texts {
		values = append(values, json.RawMessage(text))
	}
	return values
}

// sourceIndex holds sources under the searches that find them, so that a list of
// many subscribers does not compare each with all.
type sourceIndex map[sourceSearch][]*spec.Source

type sourceSearch struct {
	object       string
	onlyPatterns bool
}

// mostCompared is the limit that the query has too.
const mostCompared = 100

func (x sourceIndex) add(id string, config json.RawMessage, keys *spec.Keyring) (*spec.Source, error) {
	source, err := spec.SourceOf(id, config, keys)
	if source == nil || err != nil {
		return nil, err
	}
	searches, byName := source.Searches()
	for _, object := range append(searches, byName) {
		x.put(sourceSearch{object: object}, source)
	}
	if source.HasPattern() {
		x.put(sourceSearch{object: byName, onlyPatterns: true}, source)
	}
	return source, nil
}

func (x sourceIndex) put(search sourceSearch, source *spec.Source) {
	if len(x[search]) < mostCompared && !slices.Contains(x[search], source) {
		x[search] = append(x[search], source)
	}
}

func (x sourceIndex) competitorsOf(source *spec.Source) (ids []string) {
	searches, byName := source.Searches()
	candidates := slices.Clone(x[sourceSearch{object: byName, onlyPatterns: true}])
	for _, object := range searches {
		candidates = append(candidates, x[sourceSearch{object: object}]...)
	}
	for _, other := range candidates {
		if _, id := spec.SplitFullID(other.Subscriber); len(ids) < mostCompetitors && source.CompetesWith(other) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// warnings are those of the subscribers that the edit has accepted, as they will be.
func (e *edit) warnings(ctx context.Context) ([]wire.Warning, error) {
	byID, err := sharingWarnings(ctx, e.q, e.keys, e.configs)
	var warnings []wire.Warning
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		warnings = append(warnings, wire.Warning{Subscriber: spec.NameIn(e.namespace, id), Message: byID[id]})
	}
	return warnings, err
}

// withWarning adds to the warning that a worker may have put in a state.
func withWarning(state json.RawMessage, warning string) (json.RawMessage, error) {
	if warning == "" {
		return state, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(state, &fields); err != nil {
		return nil, err
	}
	var former string
	if json.Unmarshal(fields["warning"], &former) == nil && former != "" {
		warning += "; " + former
	}
	fields["warning"] = toJSON(warning)
	return json.Marshal(fields)
}
