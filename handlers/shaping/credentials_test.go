package shaping_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers/shaping"
	"subfleet/internal/setting"
)

func TestACredentialCannotBeTypedIntoAHeadersExpression(t *testing.T) {
	for _, c := range []struct {
		name, text string
		refused    bool
	}{
		{"Authorization", `"Bearer s3cret"`, true},
		{"authorization", `"Basic " + base64.encode(b"app:s3cret")`, true},
		{"X-API-Key", `json.tenant == "a" ? "s3cret" : null`, true},
		{"X-Auth-Token", `{"a": "s3cret"}[json.tenant]`, true},
		{"Cookie", `"session=s3cret"`, true},
		{"Private-Token", `headers.?token.orValue("s3cret")`, true},
		{"X-Pin", `"Bearer s3cret"`, true},
		{"X-Shop", `"shpat_s3cret9f8e7d6c5b4a39281706"`, true},

		{"Authorization", `"Bearer " + headers["x-user-token"]`, false},
		{"Authorization", `has(json.token) && json.kind == "user" ? "Bearer %s".format([json.?token.orValue("")]) : null`, false},
		{"Cookie", `"session=" + json.session + "; lang=" + json.lang`, false},
		{"Idempotency-Key", `"customer-" + id`, false},
		{"X-Author", `"subfleet"`, false},
		{"Accept", `"application/vnd.github.v3+json"`, false},
		{"Stripe-Version", `"2025-09-30.clover"`, false},
	} {
		var problems setting.Problems
		shaping.CompileHeaders(&problems, map[string]string{c.name: c.text})
		if !c.refused {
			assert.Empty(t, problems, c)
		} else if assert.ErrorContains(t, problems.Err(), "put it in headers", c) {
			assert.NotContains(t, problems.Error(), "s3cret")
		}
	}
}
