package httphandler_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/message"
)

func TestAShapedRequest(t *testing.T) {
	const secret = "whsec_c2VjcmV0"
	address, requests := record(t)
	handler := open(t, address+"/v2/?api=1", settings{
		"methodExpression":  `bodyIsNull ? "DELETE" : "PUT"`,
		"path":              `["customers", key]`,
		"query":             `{"source": topic, "tag": ["a&b", 2], "none": null}`,
		"headerExpressions": settings{"X-Tenant": `headers.?tenant.orValue("none")`, "X-Absent": "null", "User-Agent": "topic"},
		"body":              `bodyIsNull ? null : {"iccid": json.iccid}`,
		"signingSecrets":    []string{secret},
	})
	r := post(t, handler, requests, message.Message{Topic: "crm", Key: []byte("a/b?é"), Body: []byte(`{"iccid": 89014103211118510720}`), Headers: headers("tenant", "t1")})
	assert.Equal(t, "PUT /v2/customers/a%2Fb%3F%C3%A9?api=1&source=crm&tag=a%26b&tag=2", r.Method+" "+r.RequestURI)
	assert.Equal(t, `{"iccid":89014103211118510720}`, r.body)
	assert.Equal(t, [][]string{{"t1"}, nil, {"crm"}, {"application/json"}}, [][]string{r.Header["X-Tenant"], r.Header["X-Absent"], r.Header["User-Agent"], r.Header["Content-Type"]})
	receiver, err := webhooks.NewWebhook(secret)
	require.NoError(t, err)
	assert.NoError(t, receiver.Verify([]byte(r.body), r.Header), "the signature covers the body as sent")

	r = post(t, handler, requests, message.Message{Topic: "crm", Key: []byte("7")})
	assert.Equal(t, "DELETE /v2/customers/7 none", r.Method+" "+r.URL.Path+" "+r.Header.Get("X-Tenant"))
	assert.Empty(t, r.body+r.Header.Get("Content-Type")+r.Header.Get("Content-Length"))

	r = post(t, open(t, address, settings{"method": "GET", "path": "[json]", "trailingSlash": true}), requests, message.Message{Body: []byte("7")})
	assert.Equal(t, "GET /7/", r.Method+" "+r.RequestURI+r.body)
}

func TestAMessageThatCannotBeShapedIsRejectedByTheSettingsName(t *testing.T) {
	address, requests := record(t)
	for _, c := range []struct {
		setting string
		given   settings
		bodies  []string
	}{
		{"path", settings{"path": `["customers", json]`}, []string{`".."`, `"."`, `""`, `null`, `"/"`, `"a/../.."`, `"..\\a"`, `"..;x"`, `[1]`, `not JSON`}},
		{"path", settings{"path": `json`}, []string{`"a"`, `null`}},
		{"methodExpression", settings{"methodExpression": `json`}, []string{`"CONNECT"`, `"GET / HTTP/1.1\r\n"`, `null`}},
		{"query", settings{"query": `json`}, []string{`{"fixed": 2}`, `{"a": {}}`, `[]`}},
		{"headerExpressions.A", settings{"headerExpressions": settings{"A": `json`}}, []string{`"1\r\nB: 2"`, `"\u0000"`, `" padded"`, `{}`}},
		{"body", settings{"body": `json.name`}, []string{`{}`}},
	} {
		handler := open(t, address+"?fixed=1", c.given)
		for _, body := range c.bodies {
			result := handlertest.Send(t, handler, body)
			assert.Equal(t, rejected, result.Outcome, body)
			assert.Equal(t, "http."+c.setting+" failed", result.Cause, body)
		}
	}
	assert.Empty(t, requests)
}

func TestAMessagesTextArrivesExactlyOrIsRefused(t *testing.T) {
	address, requests := record(t)
	inTarget := open(t, address+"/base", settings{"path": `["in", body]`, "query": `{body: body}`})
	inHeader := open(t, address, settings{"headerExpressions": settings{"X-Text": "body"}})
	pieces := rapid.OneOf(rapid.SampledFrom([]string{"..", "/", "%2e", "?", "#", "&", "=", "+", " ", "\r\n", "\xff", "@", ":"}), rapid.StringN(0, 3, -1))
	rapid.Check(t, func(check *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(check, "text"), "")
		if handlertest.Send(t, inTarget, text).Outcome != rejected {
			r := <-requests
			require.Equal(check, "/base/in/"+text, r.URL.Path)
			require.Equal(check, 3, strings.Count(r.URL.EscapedPath(), "/"))
			require.True(check, strings.HasPrefix(r.URL.JoinPath().Path, "/base/in/"))
			require.Equal(check, url.Values{text: {text}}, r.URL.Query())
		}
		if handlertest.Send(t, inHeader, text).Outcome != rejected {
			require.Equal(check, []string{text}, (<-requests).Header["X-Text"])
		}
	})
}

func TestStatusesReplaceTheUsualOutcomes(t *testing.T) {
	chosen := settings{"statuses": settings{"404": "done", "409": "reject", "202": "retry", "429": "retry", "500": "unavailable"}}
	handler := open(t, serveBodies(t), chosen)
	for code, want := range map[int]handlers.Outcome{404: done, 409: rejected, 202: failed, 429: failed, 500: unavailable, 200: done} {
		result := handlertest.Send(t, handler, status(code))
		assert.Equal(t, want, result.Outcome, code)
		assert.False(t, result.Overloaded)
	}

	batched := openBatched(t, serve(t, http.NotFound), chosen)
	call := handlertest.Bodies("1", "2")
	batched.Handle(t.Context(), call)
	assert.Equal(t, outcomes{handlers.BatchRejected, handlers.BatchRejected}, handlertest.Outcomes(*call), "the status may be that of one message")
	assert.Equal(t, done, handlertest.Send(t, batched, "1").Outcome)
}
