package api_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

const letters = "subscribers/orders/dead-letters"

func letterIDs(answer apitest.Answer) (ids []int64) {
	for _, letter := range apitest.Decode[[]wire.DeadLetter](answer.Is(200)) {
		ids = append(ids, letter.ID)
	}
	return ids
}

func TestDeadLettersAreSearchedCountedAndPaged(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	assert.JSONEq(t, `[]`, node.Do("GET "+letters).Is(200).Body)
	node.Do("GET subscribers/ordres/dead-letters").Fails(404, "ordres")
	node.AddDeadLetters("orders", "HTTP 422", 3)
	node.AddDeadLetters("orders", "HTTP 500", 2)
	node.AddDeadLetters("deleted", "HTTP 500", 1)
	node.Exec(`UPDATE dead_letters SET created_at = '2020-01-01Z', topic = 'old', key = NULL, body = NULL WHERE id = 1`)

	for query, want := range map[string][]int64{
		"":                           {1, 2, 3, 4, 5},
		"cause=HTTP+500":             {4, 5},
		"cause=HTTP":                 nil,
		"text=%22n%22:2":             {2, 5},
		"text=answer+1":              {1, 4},
		"text=%25":                   nil,
		"key=key-1":                  {4},
		"topic=old":                  {1},
		"until=2021-01-01T00:00:00Z": {1},
		"since=2021-01-01T00:00:00Z&cause=HTTP+422": {2, 3},
	} {
		assert.Equal(t, want, letterIDs(node.Do("GET "+letters+"?"+query)), query)
	}
	assert.Equal(t, []int64{6}, letterIDs(node.Do("GET subscribers/deleted/dead-letters")))

	first := node.Do("GET " + letters + "?cause=HTTP+422&limit=2")
	assert.Equal(t, []int64{1, 2}, letterIDs(first))
	last := node.Do(first.Next())
	assert.Equal(t, []int64{3}, letterIDs(last))
	assert.Empty(t, last.Next())

	counts := apitest.Decode[[]wire.CauseCount](node.Do("GET " + letters + "/causes").Is(200))
	require.Len(t, counts, 2)
	assert.Equal(t, "HTTP 422 3 2020, HTTP 500 2", fmt.Sprintf("%s %d %d, %s %d",
		counts[0].Cause, counts[0].Count, counts[0].First.UTC().Year(), counts[1].Cause, counts[1].Count))
}

func TestDeadLetterKeepsItsBytes(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "bad", 4)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	long := "x" + strings.Repeat("é", 5000)
	node.Exec(`UPDATE dead_letters SET body = $1, key = $1, headers = $2, content_type = 'text/html' WHERE id = 1`,
		every, [][]byte{[]byte("a"), []byte("1\r\n\x00"), []byte("a"), every})
	node.Exec(`UPDATE dead_letters SET body = NULL, key = NULL WHERE id = 2`)
	node.Exec(`UPDATE dead_letters SET body = '', key = '' WHERE id = 3`)
	node.Exec(`UPDATE dead_letters SET body = $1 WHERE id = 4`, []byte(long))

	listed := apitest.Decode[[]wire.DeadLetter](node.Do("GET " + letters))
	assert.Equal(t, [][]byte{every, every}, [][]byte{listed[0].BodyBase64, listed[0].KeyBase64})
	assert.Equal(t, []wire.Header{{Name: new("a"), Value: new("1\r\n\x00")}, {Name: new("a"), ValueBase64: every}}, listed[0].Headers)
	assert.Equal(t, []*string{nil, nil, new(""), new("")}, []*string{listed[1].Body, listed[1].Key, listed[2].Body, listed[2].Key})
	assert.True(t, listed[3].Truncated)
	assert.Equal(t, new(long[:4095]), listed[3].Body)

	whole := apitest.Decode[wire.DeadLetter](node.Do("GET " + letters + "/4").Is(200))
	assert.Equal(t, &long, whole.Body)
	assert.False(t, whole.Truncated)
	download := node.Do("GET " + letters + "/1/body").Is(200)
	assert.Equal(t, string(every), download.Body)
	assert.Equal(t, "application/octet-stream", download.Header.Get("Content-Type"))
	node.Do("GET subscribers/other/dead-letters/1").Fails(404)
}

func TestPurgeTakesOnlyWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "bad", 4)
	node.AddDeadLetters("other", "bad", 1)

	for query, cause := range map[string]string{
		"caus=bad": "caus", "cause=": "no value", "cause=a&cause=b": "more than once", "cause=a;b": "malformed",
		"cause=%00": "NUL", "since=yesterday": "since",
	} {
		node.Do("DELETE "+letters+"?"+query).Fails(400, cause)
	}
	assert.JSONEq(t, `{"deleted": 1}`, node.Do("DELETE "+letters+"?key=key-2").Is(200).Body)
	node.Do("DELETE " + letters + "/3").Is(204)
	node.Do("DELETE " + letters + "/5").Fails(404)
	assert.Equal(t, []int64{1, 4}, letterIDs(node.Do("GET "+letters)))
	assert.JSONEq(t, `{"deleted": 2}`, node.Do("DELETE "+letters).Is(200).Body)
	assert.Equal(t, 1, apitest.Value[int](node, `SELECT count(*) FROM dead_letters`))

	entries := apitest.Decode[[]wire.AuditEntry](node.Do("GET audit?action=purge-dead-letters&actor=admin-1&object=subscribers/orders"))
	require.Len(t, entries, 3)
	assert.JSONEq(t, `{"count": 1, "filter": {"key": "********"}}`, string(entries[2].After))
}

func TestPurgeSparesTheLettersOfARunningRedrive(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "bad", 4)
	node.Do("POST "+letters+"/redrive", `{"ids": [2, 3]}`).Is(202)

	assert.JSONEq(t, `{"deleted": 2, "spared": 2}`, node.Do("DELETE "+letters).Is(200).Body)
	node.Do("DELETE "+letters+"/2").Fails(409, "cancel the redrive")
	assert.Equal(t, []int64{2, 3}, letterIDs(node.Do("GET "+letters)))
	node.Do("POST subscribers/orders/redrives/1/cancel").Is(200)
	assert.JSONEq(t, `{"deleted": 2}`, node.Do("DELETE "+letters).Is(200).Body)
}

func TestRedriveMarksEachLetterOnce(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "a", 3)
	node.AddDeadLetters("orders", "b", 2)
	node.AddDeadLetters("other", "a", 1)
	redrive := func(body string) wire.Redrive {
		return apitest.Decode[wire.Redrive](node.Do("POST "+letters+"/redrive", body).Is(202))
	}
	marks := func() []int64 {
		return apitest.Value[[]int64](node, `SELECT array_agg(coalesce(redrive_id, 0) ORDER BY id) FROM dead_letters`)
	}
	for _, body := range []string{``, `null`, `{"ids": []}`, `{"cause": "a"}`, `{"filter": {"cause": ""}}`, `{"filter": {"key": "\u0000"}}`, `{"rate": -1}`, `{`} {
		node.Do("POST "+letters+"/redrive", body).Fails(400)
	}
	node.Do("POST subscribers/other/dead-letters/redrive", `{}`).Fails(404)

	accepted := node.Do("POST "+letters+"/redrive", `{"ids": [1, 6], "rate": 2.5}`).Is(202)
	byID := apitest.Decode[wire.Redrive](node.Do("GET " + accepted.Header.Get("Location")).Is(200))
	assert.Equal(t, []any{"running", int64(1), 2.5}, []any{byID.Status, byID.Total, byID.Rate})
	assert.EqualValues(t, 2, redrive(`{"filter": {"cause": "a"}}`).Total)
	assert.EqualValues(t, 2, redrive(`{}`).Total)
	assert.Equal(t, "done", redrive(`{}`).Status)
	node.Do("POST "+letters+"/redrive", `{"ids": [1]}`).Fails(409, "a running redrive has dead letter 1")
	node.Do("POST "+letters+"/redrive", `{"ids": [1, 2, 77]}`).Fails(409, "a running redrive")
	node.Do("POST "+letters+"/redrive", `{"ids": [6]}`).Fails(404, "has no dead letter 6")
	node.Do("POST "+letters+"/redrive", `{"ids": [6, 77]}`).Fails(404, "none of these")
	assert.Equal(t, []int64{1, 2, 2, 3, 3, 0}, marks())

	assert.Equal(t, "cancelled", apitest.Decode[wire.Redrive](node.Do("POST subscribers/orders/redrives/2/cancel").Is(200)).Status)
	node.Do("POST subscribers/other/redrives/1/cancel").Fails(404)
	assert.Zero(t, apitest.Decode[wire.DeadLetter](node.Do("GET "+letters+"/2")).Redrive)
	node.Exec(`UPDATE subscribers SET started = false`)
	last := redrive(`{}`)
	assert.Equal(t, "the subscriber is not started", last.Waiting)
	assert.Equal(t, []int64{1, last.ID, last.ID, 3, 3, 0}, marks())
	assert.Len(t, apitest.Decode[[]wire.Redrive](node.Do("GET subscribers/orders/redrives")), 5)
	assert.Equal(t, 6, apitest.Value[int](node, `SELECT count(*) FROM audit_log WHERE action LIKE '%redrive'`))
}

func TestConcurrentRedrivesShareNoLetter(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "a", 5000)
	var requests []func() apitest.Answer
	for range 4 {
		requests = append(requests, meanwhile(node.Client, "POST "+letters+"/redrive", `{}`))
	}
	var total int64
	for _, answer := range requests {
		total += apitest.Decode[wire.Redrive](answer().Is(202)).Total
	}
	assert.EqualValues(t, 5000, total)
}

func TestLettersThatARedriveHasNotMarkedYetAreItsOwn(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "a", 6000)
	node.AddDeadLetters("other", "a", 3)
	node.AddDeadLetters("orders", "b", 2)
	node.Do("POST "+letters+"/redrive", `{"filter": {"cause": "a"}}`).Is(202)
	require.Zero(t, apitest.Value[int](node, `SELECT count(redrive_id) FROM dead_letters WHERE id = 6000`))

	assert.EqualValues(t, 1, apitest.Decode[wire.DeadLetter](node.Do("GET "+letters+"/6000")).Redrive)
	node.Do("POST "+letters+"/6000/resend", `{"body": ""}`).Fails(409)
	assert.JSONEq(t, `{"deleted": 2, "spared": 6000}`, node.Do("DELETE "+letters).Is(200).Body)

	// This is all that a worker does that knows only marked letters.
	for rounds := 0; apitest.Value[bool](node, `SELECT status = 'running' FROM redrives WHERE id = 1`); rounds++ {
		require.Less(t, rounds, 5)
		node.Exec(`DELETE FROM dead_letters WHERE redrive_id = 1`)
		node.Exec(`UPDATE redrives SET status = 'done', finished_at = now() WHERE id = 1`)
	}
	assert.Equal(t, []string{"other", "other", "other"}, apitest.Value[[]string](node, `SELECT array_agg(subscriber_id) FROM dead_letters`))
}

func TestTextIsFoundHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	stored := []struct{ contentType, body string }{
		{"", `{"city": "Zürich 😀/<"}`},
		{"", `{"city": "Z\u00fcrich \ud83d\ude00\/<"}`},
		{"", `{"city": "Z\u00FCrich 😀/\u003C"}`},
		{"text/plain; charset=ISO-8859-1", "Z\xfcrich"},
		{`text/plain; charset="utf-16le"`, "Z\x00\xfc\x00r\x00i\x00c\x00h\x00"},
		{"", "Z\xfcrich \\ \x00"},
		{"\xff", `{"city": "Z\u00e4rich", "note": "a\"b"}`},
	}
	node.AddDeadLetters("orders", "bad", len(stored))
	for i, letter := range stored {
		node.Exec(`UPDATE dead_letters SET content_type = $1, body = $2 WHERE id = $3`, []byte(letter.contentType), []byte(letter.body), i+1)
	}
	for text, want := range map[string][]int64{
		"Zürich": {1, 2, 3, 4, 5}, `"Zürich 😀/<"`: {1, 2, 3}, `a"b`: {7}, "Z.rich": nil, "(": nil,
		"ey-3": {3}, "m4": {4}, "m": nil, strings.Repeat("😀", 500): nil,
	} {
		assert.Equal(t, want, letterIDs(node.Do("GET "+letters+"?search="+url.QueryEscape(text))), text)
	}
	assert.Empty(t, letterIDs(node.Do("GET "+letters+"?text=ey-3")), "a purge by text must not take letters for their key")
	node.Do("GET "+letters+"?text=a&search=b").Fails(400, "search")
	listed := apitest.Decode[[]wire.DeadLetter](node.Do("GET " + letters))
	assert.Equal(t, []*string{nil, new("Zürich"), new("Zürich"), nil}, []*string{listed[2].BodyText, listed[3].BodyText, listed[4].BodyText, listed[5].BodyText})
	assert.Equal(t, []byte(stored[3].body), listed[3].BodyBase64)

	node.Exec(`UPDATE subscribers SET config = config || '{"decoder": {"format": "text", "charset": "windows-1252"}}'`)
	assert.Equal(t, new("Zürich \\ \x00"), apitest.Decode[wire.DeadLetter](node.Do("GET "+letters+"/6")).BodyText)
	assert.Contains(t, letterIDs(node.Do("GET "+letters+"?text=Z%C3%BCrich")), int64(6))
}

func TestAResendKeepsTheExactBodyUntilItEnds(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.AddDeadLetters("orders", "bad", 2)
	node.Exec(`UPDATE dead_letters SET content_type = 'text/plain; charset=latin1' WHERE id = 2`)
	for _, request := range []string{``, `{}`, `{"body": null}`, `{"body": "a", "bodyBase64": "YQ=="}`, `{"bodyBase64": "!"}`, `{"text": "a"}`, "{\"body\": \"\xff\"}"} {
		node.Do("POST "+letters+"/1/resend", request).Fails(400)
	}
	node.Do("POST "+letters+"/3/resend", `{"body": "a"}`).Fails(404)
	node.Do("POST "+letters+"/2/resend", `{"body": "5 €"}`).Fails(400, "a character that latin1 does not have")
	node.As("user-1", auth.User).Do("POST "+letters+"/1/resend", `{"body": "a"}`).Fails(403)

	for request, want := range map[[2]string]string{
		{"1", `{"body": {"n": 9007199254740993, "x": 1.10}}`}: `{"n": 9007199254740993, "x": 1.10}`,
		{"1", `{"body": "Z\u00fc"}`}:                          "Zü",
		{"2", `{"body": "Zü"}`}:                               "Z\xfc",
		{"2", `{"bodyBase64": "AP8="}`}:                       "\x00\xff",
		{"1", `{"body": ""}`}:                                 "",
	} {
		resend := apitest.Decode[wire.Redrive](node.Do("POST "+letters+"/"+request[0]+"/resend", request[1]).Is(202))
		assert.Equal(t, wire.RedriveRunning, resend.Status)
		assert.Equal(t, []byte(want), apitest.Value[[]byte](node, `SELECT corrected_body FROM redrives WHERE id = $1`, resend.ID))
		assert.Zero(t, apitest.Value[int](node, `SELECT count(*) FROM redrives WHERE status = 'running'`), "an older worker would deliver the old body")
		node.Do("DELETE " + letters + "/" + request[0]).Fails(409)
		node.Do(fmt.Sprintf("POST subscribers/orders/redrives/%d/cancel", resend.ID)).Is(200)
	}
	assert.Zero(t, apitest.Value[int](node, `SELECT count(corrected_body) FROM redrives`))
	audited := node.Do("GET audit?action=resend")
	assert.Len(t, apitest.Decode[[]wire.AuditEntry](audited), 5)
	assert.NotContains(t, audited.Body, "9007199254740993")
}

func TestReadingPayloadsIsAuditedOnce(t *testing.T) {
	t.Parallel()
	node := startWithOrders(t)
	node.Do("GET " + letters).Is(200)
	fillWithMessages(node, "orders")
	for range 2 {
		for _, path := range []string{"dead-letters", "dead-letters/causes", "dead-letters/1/body", "dead-letters/1", "parked", "parked/1", "parked/1/body"} {
			node.Do("GET subscribers/orders/" + path).Is(200)
			node.As("user-1", auth.User).Do("GET subscribers/orders/" + path).Fails(403)
		}
	}
	node.As("admin-2", auth.Admin).Do("GET " + letters + "/1/body").Is(200)
	assert.Equal(t, []string{
		`admin-1 read-dead-letters {}`, `admin-1 read-dead-letters {"letter": 1}`, `admin-1 read-parked {}`, `admin-1 read-parked {"parked": 1}`,
		`admin-2 read-dead-letters {"letter": 1}`,
	}, apitest.Value[[]string](node, `SELECT array_agg(concat_ws(' ', actor, action, after) ORDER BY id) FROM audit_log WHERE action LIKE 'read-%'`))
}

func BenchmarkStartingARedriveOfAMillion(b *testing.B) {
	node := startWithOrders(b)
	node.AddDeadLetters("orders", "HTTP 422", 1_000_000)
	node.AddDeadLetters("orders", "HTTP 500", 10_000)
	for b.Loop() {
		redrive := apitest.Decode[wire.Redrive](node.Do("POST "+letters+"/redrive", `{"filter": {"cause": "HTTP 422"}}`).Is(202))
		require.EqualValues(b, 1_000_000, redrive.Total)
		node.Do(fmt.Sprintf("POST subscribers/orders/redrives/%d/cancel", redrive.ID)).Is(200)
	}
}
