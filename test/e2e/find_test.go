package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// picky is a handler that answers by the body, and remembers each body's message id.
type picky struct {
	url string
	ids sync.Map
}

func newPicky(t *testing.T) *picky {
	p := &picky{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		id, _ := url.PathUnescape(r.Header.Get("ce-id"))
		p.ids.Store(string(content), id)
		if body := string(content); strings.HasPrefix(body, "invalid") {
			http.Error(w, "not "+body, http.StatusUnprocessableEntity)
		} else if body == "poison" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *picky) idOf(t *testing.T, body string) string {
	var id any
	fleet.Eventually(t, "a call for "+body, func() (called bool) {
		id, called = p.ids.Load(body)
		return called
	})
	return id.(string)
}

func publishBodies(t *testing.T, stream *traffic.Stream, bodies ...string) {
	for _, body := range bodies {
		require.NoError(t, stream.Publish(t.Context(), message.Message{Body: []byte(body)}))
	}
}

func TestFindFollowsAMessageOnEachBroker(t *testing.T) {
	newScene(t, 1).onEach([]string{"kafka", "jetstream", "redis-streams", "nats"}, func(t *testing.T, s *scene, factory string) {
		l, handler := s.plan(factory, 1), newPicky(t)
		awaitPlace := func(id string, place wire.Place) (found wire.Whereabouts) {
			t.Helper()
			fleet.Eventually(t, fmt.Sprint(id, " to be ", place), func() bool {
				found = fleet.Get[wire.Whereabouts](s.Client, "subscribers/"+l.Name+"/messages?id="+url.QueryEscape(id))
				return found.Place == place
			})
			return found
		}
		delivery := object{"key": "body", "maxParkedBytes": 0, "retry": object{"onExhausted": "block"}}
		s.Create(l.Name, l.Config(handler.url, delivery))
		s.AwaitPhase(l.Name, "running")
		publishBodies(t, l.Stream, "fine", "invalid", "poison")

		assert.Len(t, awaitPlace(handler.idOf(t, "invalid"), wire.PlaceDeadLetter).DeadLetters, 1)
		held := awaitPlace(handler.idOf(t, "poison"), wire.PlaceInFlight).InFlight
		assert.Equal(t, []any{"worker-0", new("poison")}, []any{held.Worker, held.Body})
		if factory == "nats" {
			assert.Contains(t, awaitPlace(handler.idOf(t, "fine"), wire.PlaceUnknown).Detail, "cannot be asked about one message")
			return
		}
		awaitPlace(handler.idOf(t, "fine"), wire.PlaceFinished)
		awaitPlace("nonsense", wire.PlaceAbsent)

		s.Stop(l.Name)
		awaitPlace(handler.idOf(t, "poison"), wire.PlaceBroker)
		delete(delivery, "maxParkedBytes")
		l.edit(1, l.Config(handler.url, delivery))
		s.Start(l.Name)
		assert.Len(t, awaitPlace(handler.idOf(t, "poison"), wire.PlaceParked).Parked, 1)
	})
}

func TestAResendRemovesTheLetterOnlyIfItIsDelivered(t *testing.T) {
	s := newScene(t, 1)
	l, handler := s.plan("redis-streams", 1), newPicky(t)
	s.Create(l.Name, l.Config(handler.url, object{"key": "body", "filter": `body != "unwanted"`}))
	s.AwaitPhase(l.Name, "running")
	publishBodies(t, l.Stream, "invalid")
	l.await("a dead letter", func(state fleet.State) bool { return state.DeadLetters == 1 })
	// A resend must not wait for this slow redrive.
	s.query(`INSERT INTO dead_letters (subscriber_id, message_id, topic, body, headers, content_type, cause, detail, attempts)
		SELECT '` + l.Name + `', i::text::bytea, '', CASE WHEN i % 100 = 0 THEN 'unwanted' ELSE 'old ' || i % 50 END::bytea, '{}', '', 'old', '', 1 FROM generate_series(1, 4500) i`)
	home := "subscribers/" + l.Name
	run := func(route string, body object) (redrive wire.Redrive) {
		require.NoError(t, json.Unmarshal(s.Do("POST "+home+route, body), &redrive))
		fleet.Eventually(t, "its end", func() bool {
			redrive = fleet.Get[wire.Redrive](s.Client, fmt.Sprint(home, "/redrives/", redrive.ID))
			return redrive.Status == "done"
		})
		return redrive
	}
	s.Do("POST "+home+"/dead-letters/redrive", object{"filter": object{"cause": "old"}, "rate": 1})
	handler.idOf(t, "old 1")

	assert.Contains(t, run("/dead-letters/1/resend", object{"body": "invalid too"}).Answer, "HTTP 422: not invalid too")
	assert.Contains(t, run("/dead-letters/1/resend", object{"body": "unwanted"}).Answer, "delivery.filter drops")
	letter := fleet.Get[wire.DeadLetter](s.Client, home+"/dead-letters/1")
	assert.Equal(t, []string{"invalid", "not invalid"}, []string{*letter.Body, strings.TrimSpace(letter.Detail)})

	assert.EqualValues(t, 1, run("/dead-letters/1/resend", object{"body": "corrected"}).Succeeded)
	assert.Equal(t, handler.idOf(t, "invalid"), handler.idOf(t, "corrected"))
	assert.Zero(t, s.count(`SELECT count(*) FROM dead_letters WHERE id = 1`))

	s.Do("POST "+home+"/redrives/1/cancel", nil)
	rest := run("/dead-letters/redrive", object{})
	assert.EqualValues(t, 45, rest.Filtered)
	assert.Zero(t, s.count(`SELECT (SELECT count(*) FROM dead_letters) + (SELECT count(*) FROM redrive_blocks) + (SELECT count(corrected_body) FROM redrives)`))
}
