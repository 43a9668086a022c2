package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
	"subfleet/test/fleet"
	"subfleet/test/traffic"
)

// tailReader keeps what a tail has written so far.
type tailReader struct {
	t     *testing.T
	leave func()

	mu       sync.Mutex
	messages []wire.TailMessage
	status   wire.TailStatus
}

// tail returns once the tail watches a replica.
func (l *lane) tail(api *fleet.API, query url.Values) *tailReader {
	r := l.openTail(api, query)
	r.await("a replica to watch", func(status wire.TailStatus) bool { return status.Watching > 0 })
	return r
}

func (l *lane) openTail(api *fleet.API, query url.Values) *tailReader {
	ctx, cancel := context.WithCancel(l.scene.t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, api.URL+wire.Prefix+"/subscribers/"+l.Name+"/tail?"+query.Encode(), nil)
	require.NoError(l.scene.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(l.scene.t, err)
	require.Equal(l.scene.t, http.StatusOK, response.StatusCode)
	r := &tailReader{t: l.scene.t, leave: cancel}
	var reading sync.WaitGroup
	l.scene.t.Cleanup(reading.Wait)
	reading.Go(func() {
		defer response.Body.Close()
		for lines := json.NewDecoder(response.Body); ; {
			var line wire.TailLine
			if lines.Decode(&line) != nil {
				return
			}
			r.mu.Lock()
			if line.Type == wire.LineMessage {
				r.messages = append(r.messages, *line.TailMessage)
			} else {
				r.status = *line.TailStatus
			}
			r.mu.Unlock()
		}
	})
	return r
}

func (r *tailReader) await(what string, wanted func(wire.TailStatus) bool) (messages []wire.TailMessage, status wire.TailStatus) {
	r.t.Helper()
	fleet.Eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		messages, status = slices.Clone(r.messages), r.status
		return wanted(status)
	})
	return messages, status
}

func accountsFor(n int64) func(wire.TailStatus) bool {
	return func(s wire.TailStatus) bool { return s.Shown+s.LeftOut+s.Unmatched+s.FilterErrors == n }
}

func TestATailAccountsForEveryMessageAcrossAMove(t *testing.T) {
	s := newScene(t, 2)
	l := s.plan("redis-streams", 10)
	l.Answer(onlyFor(traffic.Note{Key: 1}, http.StatusUnprocessableEntity))
	l.subscribe(nil)
	all, letters := l.tail(s.api, nil), l.tail(s.api, url.Values{"outcome": {"deadLetter,failed"}, "limit": {"1"}})
	none, failing := l.tail(s.api, url.Values{"filter": {`topic == "other"`}}), l.tail(s.api, url.Values{"filter": {"json.missing > 1"}})
	l.send(3000)

	_, status := all.await("every outcome", accountsFor(3000))
	assert.Positive(t, status.Shown)
	assert.Positive(t, status.LeftOut, "a tail is bounded")
	messages, _ := letters.await("the end", func(status wire.TailStatus) bool { return status.Reason == wire.EndLimit })
	require.Len(t, messages, 1)
	assert.Equal(t, wire.OutcomeDeadLetter, messages[0].Outcome)
	assert.Contains(t, messages[0].Answer, "HTTP 422")
	_, status = none.await("every outcome", accountsFor(3000))
	assert.True(t, status.Shown == 0 && status.Unmatched > 0, status)
	_, status = failing.await("every outcome", accountsFor(3000))
	assert.True(t, status.Shown == 0 && status.FilterErrors > 0 && status.FilterError != "", status)

	former := s.owner(l.Name).Name
	s.Do("POST workers/"+former+"/drain", nil)
	l.await("the move", func(state fleet.State) bool {
		return state.Phase == "running" && !slices.Contains(state.Workers, former)
	})
	l.send(10)
	all.await("every outcome", accountsFor(3010))
	l.send(1)
	messages, _ = all.await("every outcome", accountsFor(3011))
	assert.NotEqual(t, former, messages[len(messages)-1].Worker)

	s.Stop(l.Name)
	all.await("the stop", func(status wire.TailStatus) bool {
		return status.Note == "the subscriber is stopped" && status.Watching == 0
	})
	s.Do("DELETE subscribers/"+l.Name, nil)
	all.await("the end", func(status wire.TailStatus) bool { return status.Reason == wire.EndDeleted })
}

func TestATailEndsWhenItsReaderOrItsNodeGoes(t *testing.T) {
	s := newScene(t, 1)
	l := s.plan("redis-streams", 1).subscribe(nil)
	nothingLeft := func() bool {
		return s.count(`SELECT (SELECT count(*) FROM questions) + (SELECT count(*) FROM answers)`) == 0
	}
	l.tail(s.api, nil).leave()
	fleet.Eventually(t, "the end of the tail", nothingLeft)

	// A replica takes eight tails, so the last one shows that the worker let these go.
	doomed := fleet.StartAPI(t, s.database)
	for range 8 {
		l.tail(doomed, nil)
	}
	ninth := l.openTail(s.api, nil)
	ninth.await("a refusal", func(status wire.TailStatus) bool { return strings.Contains(status.Note, "has 8 tails already") })
	ninth.leave()
	doomed.Kill()
	l.send(1)
	fleet.Eventually(t, "the end of the tails", nothingLeft)
	l.tail(s.api, nil)
}
