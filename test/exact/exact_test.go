// Package exact checks that a value which goes from a decoder through an
// expression to a handler's destination reads back equal, or is refused.
package exact

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/httphandler"
	"subfleet/handlers/publish"
	"subfleet/handlers/sqlhandler"
	"subfleet/handlers/table"
	"subfleet/internal/setting"
	"subfleet/message"
	"subfleet/message/decoders"
	"subfleet/message/expression"
	"subfleet/message/prepare"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
)

type settings = handlertest.Settings

func TestMain(m *testing.M) {
	// A seed on the command line takes the place of this one.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	servers.Main(m)
}

// selections are ways to take the field v without computing.
var selections = []string{`json.v`, `json.?v.orValue(0)`, `bodyIsNull ? null : [json].map(x, {"a": x.v})[0].a`}

// forEachValue calls check with a decoded message and one of the selections.
func forEachValue(t *testing.T, check func(r *rapid.T, s sample, msg *message.Decoded, selection string)) {
	rapid.Check(t, func(r *rapid.T) {
		s := drawSample(r)
		source := rapid.SampledFrom(s.bodies).Draw(r, "format")
		written, err := json.Marshal(source.decoder)
		require.NoError(r, err)
		var config decoders.Config
		require.NoError(r, setting.Decode(written, &config))
		steps := prepare.Steps{MaxBytes: 1 << 20}
		steps.Decoder, err = config.Open(handlertest.Env().Dial)
		require.NoError(r, err)
		msg := handlertest.Message(message.Message{ID: "1", Topic: "values", Body: source.data})
		result, err := steps.Apply(t.Context(), msg, new(expression.Input))
		require.NoError(r, err)
		require.Nil(r, result.Refusal)
		check(r, s, msg, rapid.SampledFrom(selections).Draw(r, "selection"))
	})
}

// deliverer keeps one handler for each of the settings that it is given.
type deliverer struct {
	t    *testing.T
	env  handlers.Env
	open map[string]handlers.Handler
}

func newDeliverer(t *testing.T, env handlers.Env) *deliverer {
	return &deliverer{t, env, map[string]handlers.Handler{}}
}

// deliver reports whether the message arrived. It may be refused only where that is allowed.
func (d *deliverer) deliver(r *rapid.T, kind handlers.Kind, given settings, msg *message.Decoded, mayRefuse bool) bool {
	name := fmt.Sprint(kind.Name, given)
	if d.open[name] == nil {
		d.open[name] = handlertest.Open(d.t, kind, given, d.env)
	}
	call := handlertest.NewCall(msg)
	call.Queues = []uint64{0}
	d.open[name].Handle(d.t.Context(), call)
	if mayRefuse && call.Results[0].Outcome == handlers.Rejected {
		return false
	}
	require.Equal(r, handlers.Done, call.Results[0].Outcome, "%+v", call.Results[0])
	return true
}

func TestValuesReachHTTP(t *testing.T) {
	type request struct {
		*http.Request
		body []byte
	}
	requests := make(chan request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- request{r, body}
	}))
	t.Cleanup(server.Close)
	d := newDeliverer(t, handlertest.Env())
	forEachValue(t, func(r *rapid.T, s sample, msg *message.Decoded, selection string) {
		d.deliver(r, httphandler.Kind, settings{"url": server.URL, "body": `{"v": ` + selection + `}`, "query": `{"v": ` + selection + `}`}, msg, false)
		got := <-requests
		var document struct{ V json.RawMessage }
		require.NoError(r, json.Unmarshal(got.body, &document))
		assert.Equal(r, s.text, s.fromJSON(r, document.V))
		assert.Equal(r, s.text, got.URL.Query().Get("v"))

		// Not all text can be a segment of a path, or a header.
		isText := s.column == "text" || s.column == "bytea"
		if d.deliver(r, httphandler.Kind, settings{"url": server.URL, "path": `[` + selection + `]`}, msg, isText) {
			assert.Equal(r, "/"+s.text, (<-requests).URL.Path)
		}
		if d.deliver(r, httphandler.Kind, settings{"url": server.URL, "headerExpressions": settings{"X-V": selection}}, msg, isText) {
			assert.Equal(r, s.text, (<-requests).Header.Get("X-V"))
		}
	})
}

func TestValuesReachABroker(t *testing.T) {
	broker := servers.NATS(t)
	conn, err := nats.Connect(broker.URLWithCredentials(), nats.Timeout(handlertest.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	subject := nats.NewInbox()
	arrivals, err := conn.SubscribeSync(subject)
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	d := newDeliverer(t, handlertest.Env())
	forEachValue(t, func(r *rapid.T, s sample, msg *message.Decoded, selection string) {
		d.deliver(r, publish.Kind, settings{
			"factory": settings{"id": "nats"}, "topic": subject, "body": selection,
			"brokerConnection": settings{"urls": []string{broker.URL}, "username": broker.Username, "password": broker.Password},
		}, msg, false)
		got, err := arrivals.NextMsg(handlertest.Patience)
		require.NoError(r, err)
		assert.Equal(r, s.text, string(got.Data))
	})
}

func TestValuesReachAColumn(t *testing.T) {
	database := postgrestest.New(t, `CREATE TABLE t ("bigint" bigint, "numeric" numeric, "text" text, "bytea" bytea)`)
	d := newDeliverer(t, database.Env())
	forEachValue(t, func(r *rapid.T, s sample, msg *message.Decoded, selection string) {
		database.Run("DELETE FROM t")
		column := `"` + s.column + `"`
		kind, given := sqlhandler.Kind, settings{"statement": "INSERT INTO t (" + column + ") VALUES ($1)", "params": []string{selection}}
		if rapid.Bool().Draw(r, "table") {
			kind, given = table.Kind, settings{"name": "t", "columns": settings{s.column: selection}, "onUnknownField": "ignore"}
		}
		given["pool"] = postgrestest.PoolName
		// PostgreSQL's text cannot hold a NUL.
		if !d.deliver(r, kind, given, msg, s.column == "text" && strings.Contains(s.text, "\x00")) {
			return
		}
		want := s.text
		if s.column == "bytea" {
			want = `\x` + hex.EncodeToString([]byte(want))
		}
		assert.Equal(r, want, database.Text("SELECT "+column+" FROM t"))
	})
}
