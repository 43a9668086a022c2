package api_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
	"subfleet/api/auth"
)

// typedTokens has the token GUESS in each setting that is private.
const typedTokens = `
configurations:
  crm: {handler: {http: {url: "https://crm.example.com", headerExpressions: {X.Shop: '"GUESS"'}, query: '{"k": "GUESS"}'}}}
subscribers:
  calls:
    config:
      $ref: [/configurations/crm]
      factory: {id: nats}
      subscribeTopic: {subjects: [in]}
      handler: {http: {path: '["hooks", "GUESS"]', headerExpressions: {X-Pin: 'key == "a" ? "GUESS" : null'}}}
  copies:
    config:
      factory: {id: nats}
      subscribeTopic: {subjects: [in]}
      handler: {publish: {factory: {id: nats}, topic: out, headerExpressions: {pin: '"GUESS"'}}}
`

func withToken(token string) string { return strings.ReplaceAll(typedTokens, "GUESS", token) }

func TestOnlyEditorsSeeWhatIsTypedIntoHeadersPathsAndQueries(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	node.Do("POST import", withToken("pin-1")).Is(200)
	node.Do("POST import?restart=true", withToken("pin-2")).Is(200)
	user := node.As("user-1", auth.User)
	for _, path := range []string{
		"configurations", "configurations/crm", "configurations/crm/subscribers", "configurations/crm/revisions/2",
		"subscribers", "subscribers/calls", "subscribers/copies", "subscribers/calls?resolved=false",
		"subscribers/calls/configurations", "subscribers/calls/origins", "subscribers/calls/revisions/2",
	} {
		assert.Contains(t, node.Do("GET "+path).Is(200).Body, "pin-", path)
		assert.NotContains(t, user.Do("GET "+path).Is(200).Body, "pin-", path)
	}
	assert.Contains(t, user.Do("POST subscribers/calls/stop").Is(200).Body, `"headerExpressions":{"X-Pin":"********","X.Shop":"********"}`)

	reported := apitest.Value[string](node, `SELECT json_agg(a)::text FROM reporting.audit_log a`)
	assert.NotContains(t, reported, "pin-")
	assert.Contains(t, reported, "config.handler.http.headerExpressions.X-Pin")

	plan := regexp.MustCompile(`"plan":"[^"]*"`)
	dryRun := func(file string) string {
		return plan.ReplaceAllString(user.Do("POST import?dryRun=true", file).Is(200).Body, "")
	}
	assert.Equal(t, dryRun(withToken("pin-2")), dryRun(withToken("wrong")))
	renamed := dryRun(strings.Replace(withToken("wrong"), "X-Pin", "X-Code", 1))
	assert.Contains(t, renamed, "headerExpressions.X-Pin")
	assert.NotContains(t, renamed, "pin-")

	assert.Contains(t, node.Do("POST import?dryRun=true", withToken("pin-3")).Is(200).Body, "pin-3")
	assert.Contains(t, node.Do("GET export").Is(200).Body, "pin-2")
}
