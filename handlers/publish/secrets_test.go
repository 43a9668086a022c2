package publish_test

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers/publish"
	"subfleet/spec"
)

func TestSecretsOfTheConnectionAreSealedAndMasked(t *testing.T) {
	keys, err := spec.NewKeyring([]string{base64.StdEncoding.EncodeToString(make([]byte, 32))})
	require.NoError(t, err)
	written, err := spec.ParseConfiguration([]byte(`{"id": "bridge", "factory": {"id": "nats"},
		"brokerConfig": {"subscribeTopic": {"subjects": ["in"]}},
		"handler": {"publish": {"factory": {"id": "kafka"}, "topic": "out",
			"brokerConnection": {"username": "app", "password": "marker"}}}}`), "")
	require.NoError(t, err)
	stored, problems := written.Accept(nil, keys)
	require.Empty(t, problems)
	assert.NotContains(t, string(stored.JSON()), "marker")
	assert.Contains(t, string(stored.Masked()), `"password":"********"`)

	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(stored.JSON(), &fields))
	delete(fields, "id")
	config, err := json.Marshal(fields)
	require.NoError(t, err)
	plan, err := spec.Load(config, spec.Secrets{Keys: keys})
	require.NoError(t, err)
	assert.Contains(t, string(plan.Handler.(*publish.Config).BrokerConnection), "marker")
	assert.Contains(t, plan.Secrets, "marker")
}
