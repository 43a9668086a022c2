package try

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func TestEachMessageGetsItsOutcome(t *testing.T) {
	s := newScene(t)
	const config = `{"decoder": {"format": "json"}, "delivery": {"filter": "json.total > 10", "key": "json.customer"},
		"handler": {"http": {"url": "http://127.0.0.1:1/v2", "path": "[json.id]"}}}`
	trial := s.try(config, `"messages": [
		{"body": {"id": 9007199254740993, "total": 11, "customer": "ann"}, "key": {"id": 7}, "headers": {"tenant": "a"}},
		{"body": "{\"total\": 1}"}, {"body": "{}"}, {"bodyBase64": "/w=="}, {"body": {"total": 11}}, {"body": {"total": 11, "customer": "bob"}}]`)
	var got []string
	for _, result := range trial.Results {
		got = append(got, strings.TrimSpace(string(result.Outcome)+" "+result.Setting))
		assert.Equal(t, result.Setting != "", result.Error != "")
	}
	assert.Equal(t, []string{
		"call", "filtered", "deadLetter config.delivery.filter", "deadLetter config.decoder",
		"deadLetter config.delivery.key", "deadLetter config.handler.http.path",
	}, got)
	first := trial.Results[0]
	assert.Equal(t, "ann", *first.Key)
	assert.Equal(t, "POST http://127.0.0.1:1/v2/9007199254740993", first.Call.Summary)
	assert.Contains(t, string(first.JSON), "9007199254740993")
	assert.JSONEq(t, `{"id": 7}`, string(first.JSONKey))
	assert.JSONEq(t, `{}`, string(trial.Results[2].JSON), "what a failed filter saw")
	assert.Equal(t, []string{"config.factory.id"}, pathsOf(trial.Problems))

	for _, result := range trial.Results {
		again := s.one(config, toJSON(t, result.Message))
		assert.Equal(t, []any{result.Message, result.Outcome}, []any{again.Message, again.Outcome})
	}
	assert.Zero(t, apitest.Value[int](s.Node, `SELECT (SELECT count(*) FROM questions) + (SELECT count(*) FROM answers) + (SELECT count(*) FROM audit_log)`))
}

func TestAHalfWrittenDocumentGivesWhatCanBeKnown(t *testing.T) {
	s := newScene(t)
	const samples = `"messages": [{"body": {"a": 1}, "key": "k"}]`
	for config, want := range map[string]string{
		`{}`: `{"a":1} call k`,
		`{"factory": {"id": "kafka"}, "delivery": {"filter": "json.a == 2"}}`:                     `{"a":1} filtered`,
		`{"delivery": {"filter": "json.a ==", "timeout": "soon"}, "handler": {"log": {}}}`:        `{"a":1}  k log`,
		`{"delivery": {"key": "json."}, "handler": {"log": {}}, "decodr": {}}`:                    `{"a":1} call log`,
		`{"handler": {"http": {"url": "nowhere"}}, "subscribeTopic": {"topics": 1}}`:              `{"a":1} call k`,
		`{"handler": {"sql": {"pool": "elsewhere", "statement": "SELECT 1"}}}`:                    `{"a":1} call k`,
		`{"handler": {"log": {}, "http": {}}, "factory": 7, "delivery": [], "adeliaPgm": "text"}`: `{"a":1} call k`,
		`{"decoder": {"format": "avro"}, "handler": {"log": {}}}`:                                 ``,
		`{"$ref": ["/configurations/missing"]}`:                                                   ``,
		`7`:                                                                                       ``,
	} {
		trial := s.try(config, `"partial": true, `+samples)
		result := trial.Results[0]
		got := string(result.JSON) + " " + string(result.Outcome)
		if result.Key != nil {
			got += " " + *result.Key
		}
		if result.Call != nil {
			got += " " + result.Call.Handler
		}
		assert.Equal(t, want, strings.TrimSpace(got), config)
		assert.NotEmpty(t, trial.Problems, config)
		assert.Equal(t, "k", *result.Message.Key)
	}
	s.Do(route, `{"subscriber": {"id": "not valid", "config": {}}, "partial": true, `+samples+`}`).Is(200)
	s.Do(route, request(`{"delivery": {"filter": "json.a =="}}`, samples)).Fails(400, "config.delivery.filter")
	s.Do(route, request(`{"handler": {"sql": {"pool": "elsewhere", "statement": "SELECT 1"}}}`, samples)).Fails(503, "pool:elsewhere")
	s.Do(route, request(`{}`, `"partial": true, "send": true, `+samples)).Fails(400, "config.handler")
	s.Do(route, request(`{}`, `"partial": true, "peek": {}`)).Fails(400, "config.factory.id")
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	for rest, cause := range map[string]string{
		`"send": false`:                                      "either messages or peek",
		`"messages": [], "peek": {}`:                         "either messages or peek",
		`"messages": [], "sned": true`:                       "sned",
		`"messages": [{}, {"bdy": "a"}]`:                     `messages[1]: json: unknown field "bdy"`,
		`"messages": [{"topic": 7}]`:                         "topic cannot be this number",
		`"messages": [{"headers": 7}]`:                       "headers",
		`"messages": [{"body": "a", "truncated": true}]`:     "truncated",
		`"messages": [{}` + strings.Repeat(",{}", 100) + `]`: "the limit is 100",
		`"peek": {"limit": 101}`:                             "peek.limit",
		`"peek": {"wait": "1h"}`:                             "peek.wait",
		`"peek": {"position": "2999-01-01T00:00:00Z"}`:       "future",
	} {
		node.Do(route, request(`{}`, rest)).Fails(400, cause)
	}
	node.Do(route, request(`{}`, `"messages": [{"body": "`+strings.Repeat("x", wire.MaxTryBytes)+`"}]`)).Fails(413)
	node.Do(route, `{"subscriber": {"id": "missing"}, "messages": []}`).Fails(404)
	node.As("someone", auth.User).Do(route, request(`{}`, `"messages": []`)).Fails(403)
	// Like a worker of the previous release, this one has no key, and so is never asked.
	node.AddWorker("old")
	node.Do(route, request(`{}`, `"messages": []`)).Fails(503, "no active worker")
}

func TestWhatInflatesIsShownWithinBounds(t *testing.T) {
	s := newScene(t)
	var bomb bytes.Buffer
	writer := gzip.NewWriter(&bomb)
	_, err := fmt.Fprintf(writer, "%q", strings.Repeat("x", 400<<10))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	samples := slices.Repeat([]string{`{"bodyBase64": "` + base64.StdEncoding.EncodeToString(bomb.Bytes()) + `"}`}, 30)
	answer := s.Do(route, request(`{"decoder": {"format": "json", "compression": "gzip"}, "handler": {"http": {"url": "http://127.0.0.1:1"}}}`,
		`"messages": [`+strings.Join(samples, ",")+`]`)).Is(200)
	assert.Less(t, len(answer.Body), 9<<20)
	results := apitest.Decode[wire.Trial](answer).Results
	require.Len(t, results, 30)
	assert.False(t, results[0].Truncated)
	assert.Equal(t, []any{true, wire.OutcomeCall}, []any{results[29].Truncated, results[29].Outcome})
}

func TestATryThatRunsOutOfTimeSaysSoAndBlamesNoSetting(t *testing.T) {
	t.Parallel()
	hurried := unhurried
	hurried.Trying = 50 * time.Millisecond
	s := startScene(t, hurried)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(silent.Close)
	t.Cleanup(silent.CloseClientConnections)
	config := `{"decoder": {"format": "avro", "registry": {"url": "` + silent.URL + `"}}, "handler": {"log": {}}}`
	const sample = `{"bodyBase64": "AAAAAAEA"}`

	results := s.try(config, `"messages": [`+sample+`,`+sample+`]`).Results
	require.Len(t, results, 2)
	for _, result := range results {
		assert.Equal(t, wire.TryResult{Message: result.Message, OutOfTime: true, Error: result.Error}, result)
		assert.Contains(t, result.Error, "ran out of time")
	}
	s.write("samples.json", sample)
	_, err := s.run(`{"config": `+config+`}`, "try", "-", "--messages", s.folder+"/samples.json")
	assert.ErrorContains(t, err, "ran out of time after 0 of the 1 messages")
}
