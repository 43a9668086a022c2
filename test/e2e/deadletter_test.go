package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

type redrive struct {
	ID, Total, Succeeded, Failed int
	Status                       string
}

func (l *lane) redrive(request object) (path string) {
	l.scene.Do("POST subscribers/"+l.Name+"/dead-letters/redrive", request)
	return fmt.Sprintf("subscribers/%s/redrives/%d", l.Name, l.scene.count("SELECT max(id) FROM redrives WHERE subscriber_id = '"+l.Name+"'"))
}

func (s *scene) awaitRedrive(path string) (progress redrive) {
	fleet.Eventually(s.t, "the redrive to end", func() bool {
		progress = fleet.Get[redrive](s.Client, path)
		return progress.Status != "running"
	})
	return progress
}

func (l *lane) awaitDeadLetters(n int64) {
	l.await("dead letters", func(state fleet.State) bool { return state.DeadLetters >= n })
}

func TestAMessageWaitsForTheDeadLetterTable(t *testing.T) {
	s := newScene(t, 1)
	s.query("ALTER TABLE dead_letters ADD CONSTRAINT table_is_full CHECK (false)")
	lanes := s.lanes(traffic.Keeping, 1, nil)
	for _, l := range lanes {
		l.Answer(onlyFor(traffic.Note{}, http.StatusUnprocessableEntity))
		l.send(3)
	}
	for _, l := range lanes {
		assert.Contains(t, s.AwaitPhase(l.Name, "stalled").Reason, "table_is_full")
	}
	s.workers[0].Kill()
	s.query("ALTER TABLE dead_letters DROP CONSTRAINT table_is_full")
	s.addWorker()
	for _, l := range lanes {
		l.AwaitDelivered(2)
		letters := fleet.Get[[]struct{ Cause, Body string }](s.Client, "subscribers/"+l.Name+"/dead-letters")
		assert.Equal(t, []struct{ Cause, Body string }{{"HTTP 422", `{"key":0,"n":0}`}}, letters, l.Factory.ID)
	}
}

func TestBytesSurviveDeadLetteringAndRedrive(t *testing.T) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	newScene(t, 1).onEach(allBrokers, func(t *testing.T, s *scene, factory string) {
		l, handler := s.plan(factory, 1), newRecorder(t, http.StatusOK)
		can := l.Factory.Capabilities
		messages := []message.Message{{Body: every}, {Body: []byte{}}, {Body: []byte("null")}, {Body: []byte(`{"n":9007199254740993}`)}}
		if can.NullBody {
			messages = append(messages, message.Message{Key: []byte{}})
		}
		if can.Keys {
			messages[0].Key = []byte("a\x00\r\nInjected: 1")
		}
		if can.Headers {
			messages[0].Headers = []message.Header{{Name: "Note", Value: []byte("a=b&c %41")}}
		}
		if can.BinaryHeaders {
			messages[0].Headers[0].Value = []byte("\x00\r\nInjected: 1\xff")
		}
		if can.RepeatedHeaders {
			messages[0].Headers = append(messages[0].Headers, message.Header{Name: "Note", Value: []byte("again")})
		}
		s.Create(l.Name, l.Config(handler.url, object{"ordering": "strict"}))
		s.AwaitPhase(l.Name, "running")
		require.NoError(t, l.Publish(t.Context(), messages...))
		handler.await(t, len(messages))

		handler.status.Store(http.StatusBadRequest)
		require.NoError(t, l.Publish(t.Context(), messages...))
		l.awaitDeadLetters(int64(len(messages)))
		handler.status.Store(http.StatusOK)
		assert.Equal(t, len(messages), s.awaitRedrive(l.redrive(object{})).Succeeded)

		var want, got []string
		for _, m := range messages {
			var headers []string
			for _, header := range m.Headers {
				headers = append(headers, string(header.Value))
			}
			want = append(want, fmt.Sprintf("%q %t %q", m.Body, m.Body == nil, headers))
		}
		keys := map[string]int{}
		for _, r := range handler.await(t, 2*len(messages)) {
			headers, err := url.ParseQuery(r.header.Get("Subfleet-Headers"))
			require.NoError(t, err)
			assert.Empty(t, r.header.Get("Injected"))
			keys[r.header.Get("Ce-Keybase64")]++
			got = append(got, fmt.Sprintf("%q %t %q", r.body, r.header.Get("Ce-Nullbody") == "true", headers["Note"]))
		}
		assert.ElementsMatch(t, append(want, want...), got)
		if can.Keys {
			assert.Equal(t, 2, keys["YQANCkluamVjdGVkOiAx"])
		}
	})
}

func TestARedriveOfOneCauseSurvivesACrashAndKeepsWhatFailsAgain(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("jetstream", 200).subscribe(object{"maxConsecutiveDeadLetters": 0})
	l.Answer(func(note traffic.Note) int {
		return map[bool]int{true: http.StatusBadRequest, false: http.StatusUnprocessableEntity}[note.Key < 10]
	})
	l.send(2000)
	l.awaitDeadLetters(2000)
	l.Answer(onlyFor(traffic.Note{Key: 50}, http.StatusInternalServerError))

	path := l.redrive(object{"filter": object{"cause": "HTTP 422"}, "rate": 500})
	l.AwaitDelivered(200)
	s.workers[0].Kill()
	s.addWorker()
	progress := s.awaitRedrive(path)
	assert.Equal(t, redrive{ID: progress.ID, Status: "done", Total: 1900, Succeeded: 1899, Failed: 1}, progress)
	assert.Equal(t, 1899, l.Tally().Delivered)
	assert.Equal(t, 100, s.count("SELECT count(*) FROM reporting.dead_letters WHERE cause = 'HTTP 400'"))
	assert.Equal(t, 1, s.count("SELECT count(*) FROM reporting.dead_letters WHERE cause = 'HTTP 500' AND attempts = 4"))

	path = l.redrive(object{"rate": 5})
	l.AwaitDelivered(1900)
	s.Do("POST "+path+"/cancel", nil)
	assert.Equal(t, "cancelled", s.awaitRedrive(path).Status)
	s.Stop(l.Name)
	assert.Equal(t, 2000-l.Tally().Delivered, s.count("SELECT count(*) FROM reporting.dead_letters"))
}

func TestABlockingMessageCanBeSkipped(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("rabbitmq", 1).subscribe(object{"retry": object{"maxAttempts": 1, "onExhausted": "block"}})
	l.Answer(onlyFor(traffic.Note{}, http.StatusInternalServerError))
	l.send(5)
	blocked := l.await("a blocked message", func(state fleet.State) bool { return len(state.Blocked) > 0 }).Blocked[0]
	s.Do("POST subscribers/"+l.Name+"/skip", object{"id": blocked.ID})
	assert.Equal(t, 1, s.count("SELECT count(*) FROM reporting.dead_letters WHERE cause = 'skipped'"))
	l.AwaitDelivered(4)
}

func TestAnOutageOrABadReleaseDoesNotEmptyTheBacklog(t *testing.T) {
	s := newScene(t, 1)
	down := s.plan("rabbitmq", 100).subscribe(object{"retry": object{"maxAttempts": 1}})
	broken, healthy := s.plan("kafka", 100).subscribe(nil), s.plan("jetstream", 100).subscribe(nil)
	down.Answer(always(http.StatusServiceUnavailable))
	broken.Answer(always(http.StatusBadRequest))
	down.send(3000)
	broken.send(3000)

	assert.Contains(t, s.AwaitPhase(broken.Name, "stalled").Reason, "maxConsecutiveDeadLetters")
	healthy.send(3000)
	healthy.AwaitAll()
	state := down.await("a stall", func(state fleet.State) bool {
		return state.Phase == "stalled" && state.Lag != nil && *state.Lag == 3000
	})
	assert.Contains(t, state.Reason, "HTTP 503")
	assert.Less(t, down.Tally().Calls, 150, "only probes")

	down.Answer(nil)
	broken.Answer(nil)
	down.AwaitAll()
	broken.AwaitDelivered(2900)
	assert.Equal(t, 100, s.count("SELECT count(*) FROM reporting.dead_letters"))
}
