package try

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/wire"
	"subfleet/handlers"
	"subfleet/handlers/registry"
)

func TestEveryKindOfHandlerHasAPreview(t *testing.T) {
	for _, kind := range registry.All {
		assert.Implements(t, (*handlers.Previewer)(nil), kind.NewConfig(), kind.Name)
	}
}

type received struct {
	*http.Request
	body string
}

// newReceiver rejects each request, and quotes its Authorization header in the reply.
func newReceiver(t *testing.T) (url string, requests chan received) {
	requests = make(chan received, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r, string(body)}
		http.Error(w, "no, "+r.Header.Get("Authorization"), http.StatusUnprocessableEntity)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestTheRequestShownIsTheRequestSentButForItsSecrets(t *testing.T) {
	s := newScene(t)
	url, requests := newReceiver(t)
	config := `{"handler": {"http": {"url": "` + url + `/v2", "method": "PUT", "path": "['customers', json.id]", "query": "{'from': topic}",
		"body": "{'n': json.name}", "bearerToken": {"secret": "token"}, "headers": {"X-Key": "literal-secret"}, "signingSecrets": ["whsec_c2lnbmluZy1rZXk="]}}}`
	const sample = `{"messageId": "m1", "topic": "a b", "body": {"id": "x/y", "name": "Private Person"}}`
	shown := s.one(config, sample)
	require.Empty(t, requests, "nothing is sent without send")
	assert.Nil(t, shown.Answer)

	sent := s.send(config, sample)
	got := <-requests
	assert.Equal(t, []string{got.Method, url + got.RequestURI, got.body}, []string{shown.Call.Method, shown.Call.URL, *shown.Call.Body})
	assert.Equal(t, "Bearer from-a-file", got.Header.Get("Authorization"))
	masked := map[string]string{"Authorization": "Bearer ********", "X-Key": "********", "webhook-signature": "v1,********"}
	for name, value := range headersOf(sent.Call) {
		if mask, secret := masked[name]; secret {
			assert.Equal(t, mask, value)
		} else if name != "Host" && name != "webhook-timestamp" {
			assert.Equal(t, got.Header.Get(name), value, name)
		}
	}
	assert.Len(t, sent.Call.Headers, len(got.Header)+1)
	assert.Equal(t, []string{"reject", "HTTP 422"}, []string{sent.Answer.Outcome, sent.Answer.Cause})
	audit := s.Do("GET audit?action=send&object=subscribers/orders").Is(200).Body
	assert.Contains(t, audit, url)
	assert.NotContains(t, audit, "Private")
	assert.NotRegexp(t, "from-a-file|literal-secret|c2lnbmluZy1rZXk", toJSON(t, sent)+audit)

	for _, address := range []string{`{"secret": "address"}`, `"http://me:from-a-file@127.0.0.1:1/?token=from-a-file"`} {
		result := s.one(`{"handler": {"http": {"url": `+address+`}}}`, `{}`)
		require.NotNil(t, result.Call)
		assert.NotRegexp(t, "from-a-file|Basic [^*]", toJSON(t, result))
	}
}

func TestNoCallIsShownThatAHiddenSecretWouldPrevent(t *testing.T) {
	s := newScene(t)
	const missing = `{"handler": {"http": {"url": "http://127.0.0.1:1", "bearerToken": {"secret": "absent"}}}}`
	partial := s.try(missing, `"partial": true, "messages": [{}]`)
	assert.Nil(t, partial.Results[0].Call)
	assert.Contains(t, pathsOf(partial.Problems), "config.handler")

	for _, address := range []string{`{"secret": "signed-address"}`, `"http://127.0.0.1:1/in?token=from-a-file"`} {
		config := `{"handler": {"http": {"url": ` + address + `, "query": "json"}}}`
		assert.Equal(t, wire.OutcomeCall, s.one(config, `{"body": {"page": 1}}`).Outcome)
		result := s.one(config, `{"body": {"token": 1}}`)
		assert.Equal(t, []any{wire.OutcomeDeadLetter, "config.handler.http.query"}, []any{result.Outcome, result.Setting}, address)
		assert.NotContains(t, toJSON(t, result), "from-a-file")
	}
	s.Do(route, request(missing, `"messages": [{}]`)).Fails(503, "absent")
	s.Do(route, request(`{"handler": {"http": {"url": {"secret": "token"}}}}`, `"messages": [{}]`)).Fails(400, "config.handler.http.url")
}

func TestAnEchoedSignatureIsMasked(t *testing.T) {
	s := newScene(t)
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, second, _ := strings.Cut(r.Header.Get("Webhook-Signature"), " ")
		http.Error(w, "wrong: "+first+" "+strings.TrimPrefix(second, "v1,"), http.StatusUnauthorized)
	}))
	t.Cleanup(echo.Close)
	sent := s.send(`{"handler": {"http": {"url": "`+echo.URL+`", "signingSecrets": ["whsec_c2lnbmluZy1rZXk=", "b3RoZXIta2V5"]}}}`, `{"body": "a"}`)
	assert.Equal(t, "wrong: v1,******** ********", strings.TrimSpace(sent.Answer.Detail))
}

func TestAMaskedSecretGoesOnlyWhereItWasSavedFor(t *testing.T) {
	s := newScene(t)
	url, requests := newReceiver(t)
	other, strays := newReceiver(t)
	config := func(url, token string) string {
		return `{"factory": {"id": "bus"}, "subscribeTopic": {"topics": ["t"]}, "handler": {"http": {"url": "` + url + `", "bearerToken": "` + token + `"}}}`
	}
	s.Do("POST subscribers", `{"id": "orders", "startOnCreation": false, "config": `+config(url, "saved-token")+`}`).Is(201)

	assert.NotContains(t, s.send(config(url, "********"), `{}`).Answer.Detail, "saved-token")
	assert.Equal(t, "Bearer saved-token", (<-requests).Header.Get("Authorization"))
	s.Do(route, `{"subscriber": {"id": "orders"}, "send": true, "messages": [{}]}`).Is(200)
	assert.Equal(t, "Bearer saved-token", (<-requests).Header.Get("Authorization"))

	s.Do(route, request(config(other, "********"), `"send": true, "partial": true, "messages": [{}]`)).Fails(400, "address")
	assert.Empty(t, strays)
}

func TestANamespaceTriesOnlyWhatItIsAllowed(t *testing.T) {
	s := newScene(t)
	url, requests := newReceiver(t)
	s.Do("PUT namespaces/team", `{}`).Is(201)
	team := s.InGroups("someone", "team:ADMIN")
	const own = "POST namespaces/team/subscribers/try"
	for handler, cause := range map[string]string{
		`{"sql": {"pool": "warehouse", "statement": "SELECT 1"}}`:                           "allow.sqlPools",
		`{"program": {"name": "record"}}`:                                                   "allow.programs",
		`{"publish": {"factory": {"id": "bus"}, "topic": "t"}}`:                             "allow.busTopics",
		`{"http": {"url": "` + url + `"}}`:                                                  "team",
		`{"http": {"url": "http://hook.test", "bearerToken": {"secret": "default/token"}}}`: "bearerToken",
	} {
		config := `{"handler": ` + handler + `}`
		team.Do(own, request(config, `"send": true, "partial": true, "messages": [{}]`)).Fails(400, cause)
		trial := apitest.Decode[wire.Trial](team.Do(own, request(config, `"partial": true, "messages": [{}]`)).Is(200))
		assert.Nil(t, trial.Results[0].Call, handler)
	}
	team.Do(own, request(`{"factory": {"id": "bus"}, "subscribeTopic": {"topics": ["t"]}}`, `"partial": true, "peek": {}`)).Fails(400, "allow.busTopics")
	// Only the worker can tell where this name leads.
	byName := strings.Replace(url, "127.0.0.1", "localhost", 1)
	answer := team.Do(own, request(`{"handler": {"http": {"url": "`+byName+`"}}}`, `"send": true, "messages": [{}]`))
	assert.Contains(t, answer.Body, "namespace team")
	assert.Empty(t, requests)
}

func TestADatabaseIsWrittenOnlyWithSend(t *testing.T) {
	s := newScene(t)
	s.warehouse.Run("CREATE TABLE customers (id int PRIMARY KEY, name text)")
	const sql = `{"factory": {"id": "kafka"}, "handler": {"sql": {"pool": "warehouse", "exactlyOnce": true,
		"statement": "INSERT INTO customers VALUES ($1, $2)", "params": ["json.id", "json.name"]}}}`
	table := func(more string) string {
		return `{"handler": {"table": {"pool": "warehouse", "name": "customers"` + more + `}}}`
	}
	const sample, odd = `{"messageId": "m1", "body": {"id": 7.0, "name": null}}`, `{"body": {"id": 8, "city": "Oslo"}}`
	assert.JSONEq(t, `[{"name": "$1", "type": "int4", "value": "7"}, {"name": "$2", "type": "text", "value": null}]`, toJSON(t, s.one(sql, sample).Call.Values))
	assert.Equal(t, "config.handler.sql.params", s.one(sql, `{"body": {"id": "x", "name": ""}}`).Setting)
	row := s.one(table(""), sample)
	assert.Equal(t, "upsert public.customers", row.Call.Summary)
	assert.JSONEq(t, `[{"name": "id", "type": "integer", "value": "7"}, {"name": "name", "type": "text", "value": null}]`, toJSON(t, row.Call.Values))
	assert.Contains(t, *row.Key, "7", "a table orders by its primary key")
	waits := s.one(table(""), odd)
	assert.Equal(t, wire.OutcomeWaits, waits.Outcome)
	assert.Contains(t, waits.Error, "ADD COLUMN")
	assert.Contains(t, s.one(table(`, "onUnknownField": "add"`), odd).Call.Summary, "adding a column")
	assert.Empty(t, s.warehouse.Rows("customers"))

	assert.Equal(t, "done", s.send(sql, sample).Answer.Outcome)
	assert.Equal(t, "reject", s.send(sql, sample).Answer.Outcome, "a try leaves no record that would hide a real message")
	assert.Equal(t, "done", s.send(table(""), `{"body": {"id": 8, "name": "b"}}`).Answer.Outcome)
	assert.Equal(t, "(7,) (8,b)", s.warehouse.Rows("customers"))
}

func TestTheOtherHandlersShowTheirCalls(t *testing.T) {
	s := newScene(t)
	const sample = `{"messageId": "t/0/5", "topic": "t", "offset": 5, "key": "k", "publishedAt": "2026-01-31T08:00:30Z", "body": {"n": 1.10}}`

	const program = `{"handler": {"program": {"name": "record"}}}`
	line := *s.one(program, sample).Call.Body
	assert.NoFileExists(t, filepath.Join(s.folder, "lines"))
	assert.Equal(t, "done", s.send(program, sample).Answer.Outcome)
	lines, err := os.ReadFile(filepath.Join(s.folder, "lines"))
	require.NoError(t, err)
	assert.Equal(t, line, strings.Split(string(lines), "\n")[1])

	const publish = `{"handler": {"publish": {"factory": {"id": "bus"}, "topicExpression": "topic + '.copy'", "body": "[json.n]", "headerExpressions": {"from": "key"}}}}`
	call := s.one(publish, sample).Call
	assert.Equal(t, []string{"t.copy", "k", "[1.10]", "k"}, []string{call.Topic, *call.Key, *call.Body, headersOf(call)["from"]})
	assert.Equal(t, "config.handler.publish.body", s.one(publish, `{"body": {}}`).Setting)

	const window = `{"factory": {"id": "kafka"}, "delivery": {"ordering": "strict"}, "handler": {"window": {"size": "1m"}}}`
	call = s.one(window, sample).Call
	assert.Contains(t, call.Summary, "2026-01-31T08:00:00Z to 2026-01-31T08:01:00Z")
	assert.JSONEq(t, `[{"name": "n", "value": "1.10"}]`, toJSON(t, call.Values))
	assert.Equal(t, "done", s.send(window, sample).Answer.Outcome)
	assert.Equal(t, -1, apitest.Value[int](s.Node, `SELECT last_offset FROM windows`), "the real record is still counted")

	assert.Contains(t, s.one(`{"handler": {"log": {}}}`, sample).Call.Values, wire.Value{Name: "body", Value: new(`{"n": 1.10}`)})
}

func TestOneFaultHidesNoUseOfAnotherNamespacesSecret(t *testing.T) {
	s := newScene(t)
	s.Do("PUT namespaces/team", `{"allow": {"destinations": ["127.0.0.1"]}}`).Is(201)
	url, requests := newReceiver(t)
	// The stray field's path ends as that of the secret does.
	answer := s.InGroups("someone", "team:ADMIN").Do("POST namespaces/team/subscribers/try", `{"partial": true, "messages": [{"bodyBase64": "AAAAAAEA"}],
		"subscriber": {"x.decoder.registry.password": 1, "config": {
			"decoder": {"format": "avro", "registry": {"url": "`+url+`", "username": "u", "password": {"secret": "default/token"}}}}}}`)
	assert.Empty(t, requests)
	assert.Contains(t, pathsOf(apitest.Decode[wire.Trial](answer.Is(200)).Problems), "config.decoder.registry.password")
}

func TestAValueThatOnlyPostgreSQLCanJudgeIsRefusedAsInACall(t *testing.T) {
	s := newScene(t)
	s.warehouse.Run("CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE visits (id int PRIMARY KEY, guest uuid, mood mood, day date)")
	for _, handler := range []string{
		`{"table": {"pool": "warehouse", "name": "visits"}}`,
		`{"sql": {"pool": "warehouse", "statement": "INSERT INTO visits VALUES (1, $1, $2, $3)", "params": ["json.?guest", "json.?mood", "json.?day"]}}`,
	} {
		config := `{"handler": ` + handler + `}`
		for member, cause := range map[string]string{`"guest": "zz"`: "22P02", `"mood": "sad"`: "22P02", `"day": "2026-13-45"`: "22008"} {
			result := s.one(config, `{"body": {"id": 1, `+member+`}}`)
			assert.Equal(t, wire.OutcomeDeadLetter, result.Outcome, member)
			assert.Regexp(t, "^SQLSTATE "+cause+": (column|params)", result.Error)
		}
		assert.Equal(t, wire.OutcomeCall, s.one(config, `{"body": {"id": 1, "mood": "glad", "day": "2026-01-31"}}`).Outcome)
	}
	assert.Empty(t, s.warehouse.Rows("visits"))
}
