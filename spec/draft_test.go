package spec

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

const wholeDraft = `{"id": "orders", "replicas": 1, "config": {
	"factory": {"id": "kafka"},
	"brokerConnection": {"urls": ["kafka://broker"], "username": "u", "password": {"secret": "default/stolen"}}, "subscribeTopic": {"topics": ["t"]},
	"decoder": {"format": "avro", "registry": {"url": "http://registry", "username": "u", "password": {"secret": "default/stolen"}}},
	"keyDecoder": {"format": "json"},
	"delivery": {"filter": "true", "key": "topic", "batch": {"maxMessages": 5}, "retry": {"backoff": "1s"}},
	"handler": {"http": {"url": "https://hook/?token=hidden-text", "bearerToken": "hidden-text", "headers": {"A": {"secret": "own"}}}}}}`

// spoil replaces, removes or adds a member somewhere in a document.
func spoil(random *rand.Rand, at object) {
	names := append(sortedNames(at), "log", "x.decoder.registry.password", "x.brokerConfig.brokerConnection.password")
	name := names[random.IntN(len(names))]
	if inner, isObject := at[name].(object); isObject && random.IntN(4) > 0 {
		spoil(random, inner)
		return
	}
	at[name] = []any{nil, "?", json.Number("-1"), true, []any{}, []any{object{}}, object{}, object{"secret": ".."}}[random.IntN(8)]
}

func TestAnyDraftLoadsAndHoldsNoSecretThatItMayNotUse(t *testing.T) {
	keys, err := NewKeyring([]string{"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE="})
	require.NoError(t, err)
	confinement, err := (&Namespace{ID: "team"}).Confinement()
	require.NoError(t, err)
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 0))
		document, err := parseObject([]byte(wholeDraft))
		require.NoError(t, err)
		for range random.IntN(4) {
			spoil(random, document)
		}
		written := encode(document)
		s, _, err := ParseDraft(written, "team")
		require.NoError(t, err)
		draft, faults, _ := s.Draft(AcceptOptions{Keys: keys, Confinement: confinement}, Use{Peek: seed%2 == 0})
		require.NotRegexp(t, "stolen|hidden-text", string(draft.Config)+string(draft.Unmasked), "%s", written)
		if draft.Peek && !draft.Has(PartBroker) {
			require.NotEmpty(t, faults)
			continue
		}
		plan, _, err := draft.Load(Secrets{Keys: keys, File: func(string) (string, error) { return "from-a-file", nil }})
		require.NoError(t, err, "%s", written)
		require.NotContains(t, plan.Secrets, "from-a-file", "what is shown has no secret of the handler")
		plan.Broker.Traits()
		steps, err := plan.OpenSteps(nil)
		require.NoError(t, err, "%s", written)
		steps.Close()
	}
}
