package bus

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/bus"
	"subfleet/test/fleet"
)

// walkThrough makes a message type, a sender that may send it, and a recipient.
func (s *scene) walkThrough(address, subscription string) {
	s.do("PUT bus/topics/MsgType1", `{"name": "First type", "description": "For trying out"}`).is(201)
	s.do("PUT bus/clients/Client1", `{"name": "The sender"}`).is(201)
	s.do("PUT bus/clients/client1", fmt.Sprintf(`{"name": "The recipient", "address": %q}`, address)).is(201)
	s.do("PUT bus/clients/Client1/rights/publish/MsgType1").is(204)
	s.do("PUT bus/clients/client1/subscriptions/MsgType1", subscription).is(204)
}

func (c caller) send(body string, priority int) answer {
	return c.do("POST /RestService/Message", fmt.Sprintf(`{"Body": %q, "ClientID": "Client1", "MessageTypeID": "MsgType1", "Priority": %d}`, body, priority))
}

func (c caller) list(client string) []object {
	return decode[[]object](c.do("GET /RestService/Messages?clientId=" + client).is(200))
}

const byIndex = "GET /RestService/Message?clientId=client1&messageTypeId=msgType1&index="

func TestFlexberrySendListGetAndDelete(t *testing.T) {
	s := newScene(t, noAuth)
	s.walkThrough("http://127.0.0.1:1", `{"expiresAt": "2099-01-01T00:00:00Z"}`)
	s.do("PUT bus/clients/Client1/subscriptions/MsgType1", `{}`).is(204)
	s.do("PUT bus/clients/second", `{}`).is(201)
	s.do("PUT bus/clients/second/subscriptions/MsgType1", `{}`).is(204)
	s.do("GET /RestService/Messages?clientId=client1").equals(200, `[]`)
	s.do("POST /RestService/Message", "\uFEFF", `{
		"Body": "Message body", "MessageTypeID": "MsgType1", "ClientID": "Client1",
		"Tags": {"tag1": "tag1value", "a:b;\u0000": "ü,="}, "Attachment": "MessageAttachment", "Priority": 0}`).equals(204, "")

	listed := s.list("client1")
	require.Len(t, listed, 1)
	id, formed := listed[0]["Id"].(string), listed[0]["MessageFormingTime"].(string)
	assert.Regexp(t, `^\{[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}$`, id)
	at, err := time.Parse(time.RFC3339, formed)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now(), at, time.Hour)
	assert.Equal(t, object{"Id": id, "ID": id, "MessageTypeID": "MsgType1", "Priority": 0.0, "MessageFormingTime": formed, "FormingTime": formed}, listed[0])
	assert.NotEqual(t, id, s.list("second")[0]["Id"])
	assert.Empty(t, s.list("Client1"), "the sender gets no copy")

	whole := fmt.Sprintf(`{
		"Id": %q, "Body": "Message body", "MessageFormingTime": %q, "MessageTypeID": "MsgType1", "SenderName": "The sender", "GroupID": null,
		"Tags": {"tag1": "tag1value", "a:b;\u0000": "ü,=", "senderName": "The sender", "sendingWay": "Client1"}, "Attachment": "MessageAttachment"}`, id, formed)
	s.do(byIndex+"0").equals(200, whole)
	bare := strings.Trim(id, "{}")
	for _, spelling := range []string{id, strings.ToUpper(id), bare, "%7B" + bare + "%7D"} {
		s.do("GET /RestService/Message/"+spelling).equals(200, whole)
	}
	s.do("GET /RestService/Message/{330732E9-7DB6-42C6-883D-E1596F4FBF78}").equals(200, "null")
	s.do("DELETE /RestService/Message/{330732E9-7DB6-42C6-883D-E1596F4FBF78}").equals(204, "")
	s.do("DELETE /RestService/Message/"+id).equals(204, "")
	s.do("GET /RestService/Message/"+id).equals(200, "null")
	assert.Len(t, s.list("second"), 1)

	for i, priority := range []int{0, 5, -1, 5, 0} {
		s.send(fmt.Sprint(i), priority).is(204)
	}
	for index, body := range []string{"1", "3", "0", "4", "2"} {
		assert.Equal(t, body, *decode[bus.FlexberryMessage](s.do(fmt.Sprint(byIndex, index)).is(200)).Body)
	}
	s.do(byIndex+"5").equals(200, "null")

	s.do("PUT bus/clients/client1/subscriptions/MsgType1", `{"expiresAt": "2020-01-01T00:00:00Z"}`).is(204)
	s.send("too late", 0).is(204)
	assert.Len(t, s.list("client1"), 5)

	for _, index := range []string{"", "-1", "x"} {
		s.do(byIndex+index).is(400, "index")
	}
	s.do("GET /RestService/Messages").is(400, "clientId")
	s.do("GET /RestService/Messages?clientId=nobody").is(404, `no client "nobody"`)
	s.do("GET /RestService/Message/12").is(400, "GUID")
	for body, want := range map[string]struct {
		status int
		cause  string
	}{
		`{"ClientID": "nobody", "MessageTypeID": "MsgType1"}`:                    {404, `no client "nobody"`},
		`{"ClientID": "a\u0000", "MessageTypeID": "MsgType1"}`:                   {404, "no client"},
		`{"ClientID": "second", "MessageTypeID": "MsgType1"}`:                    {403, "no right to publish"},
		`{"ClientID": "Client1", "MessageTypeID": "Other"}`:                      {404, `no topic "Other"`},
		`{"MessageTypeID": "MsgType1"}`:                                          {400, "ClientID"},
		`{"ClientID": "Client1", "MessageTypeID": "MsgType1", "Priority": "up"}`: {400, "Priority"},
		`{"ClientID": "Client1", "MessageTypeID": "MsgType1", "Attachment": 1}`:  {400, "Attachment"},
		`{"ClientID": `: {400, "not JSON"},
	} {
		s.do("POST /RestService/Message", body).is(want.status, want.cause)
	}
	s.do("GET /RestService/Messages?clientId=client1&ClientID=second").is(400, "more than once")
	s.send(strings.Repeat("x", bus.MaxMessageBytes+1), 0).is(413, "the limit is 4MiB")
	assert.Len(t, s.list("second"), 7)
}

func TestFlexberryCallbacks(t *testing.T) {
	s := newScene(t, noAuth)
	client := newEndpoint(t, 200)
	s.walkThrough(client.url+"/", `{"callback": "flexberry"}`)
	s.send("low", 0).is(204)
	s.send("high", 9).is(204)
	pulled := s.do(byIndex + "0").body
	s.addWorker("w")
	calls := client.await(2, 200, "")
	assert.Equal(t, []string{"POST /Message", "application/json"}, []string{calls[0].path, calls[0].header.Get("Content-Type")})
	assert.JSONEq(t, pulled, calls[0].body)
	assert.Contains(t, calls[1].body, "low")
	s.awaitEmptyBus()

	// A refused copy stays; once the client has deleted it, it is not offered again.
	client.status.Store(400)
	s.send("refused", 0).is(204)
	var refused bus.FlexberryMessage
	require.NoError(t, json.Unmarshal([]byte(client.await(2, 400, "refused")[0].body), &refused))
	s.send("next", 0).is(204)
	assert.Len(t, s.list("client1"), 2)
	s.do("DELETE /RestService/Message/" + refused.ID).is(204)
	client.await(1, 400, "next")

	const id = "bus-callback:client1:MsgType1"
	s.do("PUT bus/clients/client1/subscriptions/MsgType1", `{"callback": "flexberry", "expiresAt": "2020-01-01T00:00:00Z"}`).is(204)
	fleet.Eventually(t, "the end of the retries", func() bool { state := s.state(id); return state.Phase == "running" && len(state.Blocked) == 0 })
	assert.Len(t, s.list("client1"), 1)

	moved := newEndpoint(t, 204)
	s.do("PUT bus/clients/client1", fmt.Sprintf(`{"address": %q, "rights": {"subscribe": ["MsgType1"]},
		"subscriptions": [{"topic": "MsgType1", "callback": "flexberry"}]}`, moved.url)).is(204)
	assert.Contains(t, moved.await(1, 204, "")[0].body, "next")
	s.awaitEmptyBus()
	assert.Zero(t, s.state(id).DeadLetters)
	s.do("DELETE bus/clients/client1").is(204)
	s.do("GET subscribers").equals(200, `[]`)
}

// The handler stalls in the middle of a run, with the copies behind it fetched already.
func TestCallbacksFollowTheQueueWhileABacklogDrains(t *testing.T) {
	s := newScene(t, noAuth)
	const backlog, stallsAt = 60, 20
	arrived, resume := make(chan string, 2*backlog), make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	s.walkThrough(serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if arrived <- string(body); string(body) == fmt.Sprint(stallsAt) {
			<-resume
		}
	}), `{"callback": "body"}`)
	var want []string
	for n := range backlog {
		want = append(want, fmt.Sprint(n))
		s.send(want[n], 0).is(204)
	}
	s.addWorker("w")
	fleet.Eventually(t, "the removal of what was posted", func() bool { return len(s.list("client1")) == backlog-stallsAt })

	s.do("DELETE bus/messages/" + s.pull("client1")[1].ID).is(204)
	s.send("urgent", 1).is(204)
	want[stallsAt+1] = "urgent"
	stalled := time.Now()
	fleet.Eventually(t, "the end of the run", func() bool { return time.Since(stalled) > 20*time.Millisecond })
	release()
	s.awaitEmptyBus()
	var got []string
	for len(arrived) > 0 {
		got = append(got, <-arrived)
	}
	assert.Equal(t, want, got)
}

func TestFlexberryCredentials(t *testing.T) {
	s := newScene(t, "--bus-open", "flexberry")
	s.load(`
bus:
  topics: [{id: MsgType1, public: true}]
  clients:
    - {id: Client1}
    - {id: client1, passwordHash: HASH, subscriptions: [{topic: MsgType1}]}
    - {id: other, passwordHash: HASH}`)
	s.nobody().send("from a guest", 0).is(204)
	s.as("other").send("forged", 0).is(403, "cannot act as")
	assert.Contains(t, s.nobody().do(byIndex+"0").is(401).header.Get("WWW-Authenticate"), "Basic")
	id := s.as("client1").list("client1")[0]["Id"].(string)
	for _, route := range []string{byIndex + "0", "GET /RestService/Messages?clientId=client1", "GET /RestService/Message/" + id, "DELETE /RestService/Message/" + id} {
		s.nobody().do(route).is(401)
		s.as("other").do(route).is(403)
	}
	s.as("client1").do("GET /RestService/Message/"+id).is(200, "from a guest")
	s.nobody().do("POST /rembus/MsgType1").is(403)
	s.nobody().do("POST bus/topics/MsgType1/messages").is(401)
}
