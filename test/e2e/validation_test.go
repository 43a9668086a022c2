package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"subfleet/api/wire"
	"subfleet/test/servers"
)

func TestValidationTriesTheRegistriesAndTheHandlersAddress(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("nats", 1)
	registry := srfake.New(srfake.WithAuth("Bearer right"))
	defer registry.Close()
	decoder := func(path, token string) object {
		return object{"format": "avro", "registry": object{"url": registry.URL() + path, "bearerToken": token}}
	}
	validate := func(config object) (validation wire.Validation) {
		require.NoError(t, json.Unmarshal(s.Do("POST subscribers/validate?connect=true", object{"id": "v", "config": config}), &validation))
		return validation
	}
	config := l.config(nil)
	config["decoder"], config["keyDecoder"] = decoder("", "right"), decoder("", "right")
	assert.True(t, validate(config).Valid)
	assert.Zero(t, l.Tally().Calls)

	config = l.Config(fmt.Sprint("http://127.0.0.1:", servers.FreePort(t)), nil)
	config["decoder"], config["keyDecoder"] = decoder("", "mistaken"), decoder("/elsewhere", "right")
	failed := validate(config)
	assert.False(t, failed.Valid)
	for _, want := range []string{`handler.http: .*refused`, `\bdecoder.registry: .*answered 403`, `keyDecoder.registry: .*answered 404`} {
		assert.Regexp(t, want, failed.Connection.Error)
	}
}
