package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
)

// BenchmarkInterfaces prints the median time of every REST route and client
// command. It runs once, whatever -benchtime says.
func BenchmarkInterfaces(b *testing.B) {
	const rounds = 3
	for _, size := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newScene(b, size)
			for round := range rounds {
				s.values["round"] = strconv.Itoa(round)
				s.documentRoutes()
				s.operatingRoutes()
				s.deadLetterRoutes()
				s.looking()
				s.busRoutes()
				s.dialectRoutes()
				s.documentCommands()
				s.operatingCommands()
				s.busCommands()
			}
			s.largestJobs()
			s.requireEveryRoute()
			fmt.Printf("\n| With %d subscribers | ms |\n|---|---|\n", size)
			for _, step := range s.steps {
				fmt.Printf("| %s | %.1f |\n", step, quantile(s.took[step], 0.5))
			}
		})
	}
}

func (s *scene) requireEveryRoute() {
	document := fleet.Get[struct{ Paths map[string]object }](s.Client, "/ambss/v3/api-docs")
	require.NotEmpty(s.b, document.Paths)
	for path, methods := range document.Paths {
		// A namespace's routes are the default one's; BenchmarkOneTeam in api times them.
		path = strings.Replace(path, "/namespaces/{ns}/", "/", 1)
		pattern := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.TrimPrefix(path, "/ambss/v1/"), `[^/]+`)
		for method := range maps.Keys(methods) {
			route := regexp.MustCompile("^" + strings.ToUpper(method) + " " + pattern + `(\?|$)`)
			require.True(s.b, slices.ContainsFunc(s.routes, route.MatchString), "%s %s is not timed", method, path)
		}
	}
}

const spare = `{"id": "spare", "startOnCreation": false, "config": {"$ref": ["/configurations/shared"], "delivery": {"concurrency": %d}}}`

func (s *scene) documentRoutes() {
	for _, path := range []string{
		"configurations", "configurations/shared", "configurations/shared/subscribers",
		"subscribers", "subscribers?resolved=false", "subscribers?limit=100", "subscribers?id=s1.", "subscribers?factory.id=kafka",
		"subscribers?state.phase=running", "subscribers/s0", "subscribers/s0/configurations", "subscribers/s0/origins",
		"export", "me", "/ambss/v3/api-docs", "/ambss/schema.json", "/readyz", "/metrics",
	} {
		s.route("GET " + path)
	}
	s.route("POST configurations", `{"id": "other", "delivery": {"concurrency": 8}}`)
	s.route("PUT configurations/other", `{"id": "other", "delivery": {"concurrency": 9}}`)
	s.revisionRoutes("configurations/other")
	s.route("DELETE configurations/other")
	s.route("POST subscribers/validate", fmt.Sprintf(spare, 8))
	s.route("POST subscribers/validate?connect=true", fmt.Sprintf(spare, 8))
	s.route("POST subscribers", fmt.Sprintf(spare, 8))
	s.route("PUT subscribers/spare", fmt.Sprintf(spare, 9))
	s.revisionRoutes("subscribers/spare")
	s.route("POST subscribers/spare/start")
	s.route("POST subscribers/spare/seek", `{"position": "earliest"}`)
	s.route("PUT subscribers/spare/scale", `{"replicas": 1}`)
	s.route("POST subscribers/spare/stop")
	s.route("GET subscribers/spare/start")
	s.Stop("spare")
	s.route("DELETE subscribers/s1?purge=true&dryRun=true")
	s.route("DELETE subscribers/spare?purge=true")
	s.route("POST import?dryRun=true", "{file}", "of all, unchanged")
	s.route("POST import", "{file}", "of all, unchanged")
	s.route("POST import", fmt.Sprintf(`{"subscribers": [`+spare+`]}`, 8), "of one")
	s.route("DELETE subscribers/spare")
	one := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"subscribers": [`+spare+`]}`, 8))
	s.route("POST import/files?dryRun=true", `{"files": [{"content": "`+one+`"}]}`, "of one")
	s.route("PUT namespaces/team", "{}")
	s.route("GET namespaces")
	s.route("GET namespaces/team")
	s.route("DELETE namespaces/team")
	s.route("POST reseal")
}

func (s *scene) revisionRoutes(object string) {
	s.route("GET " + object + "/revisions")
	s.route("GET " + object + "/revisions/2")
	s.route("POST "+object+"/rollback", "{}")
}

func (s *scene) operatingRoutes() {
	for _, path := range []string{
		"workers", "overview", "overview?search=s99", "subscribers/s0/history",
		"audit", "audit?object=subscribers/s7", "audit?actor=nobody", "audit?action=seek", "audit?until=2020-01-01T00:00:00Z",
	} {
		s.route("GET " + path)
	}
	s.withBlockingMessage(func() { s.route("POST subscribers/blocked/skip", `{"id": "{message}"}`) })
	s.withBlockingMessage(s.parkedRoutes)
	s.route("POST pause")
	s.route("POST resume")
	s.route("POST workers/worker/drain")
	s.route("POST workers/worker/undrain")
	s.awaitAllRunning()
}

func (s *scene) awaitAllRunning() {
	fleet.Eventually(s.b, "the subscribers to run", func() bool {
		return s.number("SELECT count(*) FROM claims WHERE worker_id IS NOT NULL AND phase = 'running'") == s.size/100
	})
}

func (s *scene) withBlockingMessage(skip func()) {
	s.refusing.Store(true)
	defer s.refusing.Store(false)
	stream := backlog(s.b, "jetstream", s.stream.Broker, 1, 100, 1)
	s.Create("blocked", object{"$ref": []string{"/configurations/shared"}, "brokerConfig": object{"subscribeTopic": stream.Topic}})
	s.values["message"] = s.Await("blocked", "a blocking message", func(state fleet.State) bool { return len(state.Blocked) > 0 }).Blocked[0].ID
	skip()
	s.Stop("blocked")
	s.Do("DELETE subscribers/blocked?purge=true", nil)
}

func (s *scene) parkedRoutes() {
	const parked = "subscribers/blocked/parked"
	s.Await("blocked", "a parked message", func(state fleet.State) bool { return state.Parked > 0 })
	s.remember("parked", s.route("GET "+parked))
	s.route("GET " + parked + "/{parked}")
	s.route("GET " + parked + "/{parked}/body")
	s.route("POST "+parked+"/retry", "{}")
	s.route("POST "+parked+"/skip", `{"ids": [{parked}]}`)
}

func (s *scene) deadLetterRoutes() {
	const letters = "subscribers/s0/dead-letters"
	s.remember("letter", s.route("GET "+letters))
	for _, path := range []string{"?cause=cause+99", "?cause=none", "?key=none", "?text=none", "?since=2100-01-01T00:00:00Z", "/causes", "/{letter}", "/{letter}/body"} {
		s.route("GET " + letters + path)
	}
	s.route("DELETE " + letters + "/{letter}")
	s.route("DELETE "+letters+"?cause=cause+1{round}", "", "a hundredth")
	s.remember("redrive", s.route("POST "+letters+"/redrive", `{"filter": {"cause": "cause 50"}, "rate": 1}`, "a hundredth"))
	s.route("GET subscribers/s0/redrives")
	s.route("GET subscribers/s0/redrives/{redrive}")
	s.route("POST subscribers/s0/redrives/{redrive}/cancel")
}

// looking times try, peek, tail, find and resend. A tail ends at once, so its time is that of starting one.
func (s *scene) looking() {
	const letters, saved = "subscribers/s0/dead-letters", `{"subscriber": {"id": "s0"}, `
	s.values["unsent"] = s.stream.Name + ":1:1"
	s.route("POST subscribers/try", saved+`"messages": [{"body": {"key": 1}}]}`, "a sample")
	s.route("POST subscribers/try", saved+`"peek": {}}`, "a peek at an empty stream")
	s.route("GET subscribers/s0/tail?duration=1ms")
	s.route("GET subscribers/s0/messages?id=999", "", "a dead letter")
	s.route("GET subscribers/s0/messages?id={unsent}", "", "asking the broker")
	s.remember("letter", s.Do("GET "+letters+"?key=98", nil))
	s.route("POST "+letters+"/{letter}/resend", `{"body": "{\"key\": 1}"}`)
	s.remember("letter", s.Do("GET "+letters+"?key=97", nil))
	for _, line := range []string{`try s0 --body {"key":1}`, "peek s0", "tail s0 --duration 1ms", "find s0 999", `resend s0 {letter} --body {"key":1}`} {
		s.command(line)
	}
}

func (s *scene) busRoutes() {
	for _, path := range []string{"topics", "topics/t0", "clients", "clients/c0", "queues"} {
		s.route("GET bus/" + path)
	}
	s.route("POST bus/topics/t0/messages", "hello")
	s.remember("copy", s.route("GET bus/clients/c0/messages"))
	s.route("GET bus/messages/{copy}")
	s.route("DELETE bus/messages/{copy}")
	s.route("PUT bus/topics/spare", "{}")
	s.route("PUT bus/clients/spare", `{"password": "a password"}`)
	s.route("DELETE bus/clients/spare/password")
	s.route("PUT bus/clients/spare/rights/publish/spare")
	s.route("DELETE bus/clients/spare/rights/publish/spare")
	s.route("PUT bus/clients/spare/subscriptions/spare", "{}")
	s.route("DELETE bus/clients/spare/subscriptions/spare")
	s.route("DELETE bus/clients/spare")
	s.route("DELETE bus/topics/spare")
	s.abandonQueue()
	s.route("DELETE bus/queues/{queue}/messages")
	s.route("DELETE bus/queues/{queue}")
}

// abandonQueue leaves a queue of 1,000 messages whose subscriber is gone.
func (s *scene) abandonQueue() {
	s.Create("gone", object{"factory": object{"id": "bus"}, "subscribeTopic": object{"topics": []string{"left"}}, "handler": object{"log": object{}}})
	s.Stop("gone")
	s.fillQueue("left", 1000)
	s.Do("DELETE subscribers/gone", nil)
	s.rememberQueue("left")
}

func (s *scene) rememberQueue(topic string) {
	s.values["queue"] = strconv.Itoa(s.number("SELECT id FROM bus_queues WHERE dropped_at IS NULL AND topic = $1", topic))
}

func (s *scene) dialectRoutes() {
	s.route("POST /RestService/Message", `{"ClientID": "c1", "MessageTypeID": "t1", "Body": "hello"}`)
	s.route("GET /RestService/Messages?clientId=c0")
	s.remember("copy", s.route("GET /RestService/Message?clientId=c0&messageTypeId=t0&index=5000"))
	s.route("GET /RestService/Message/{copy}")
	s.route("DELETE /RestService/Message/{copy}")
	for _, route := range []string{
		"POST /rembus/subscribe/news/c2", "POST /rembus/news", "POST /rembus/unsubscribe/news/c2",
		"GET /rembus/version", "POST /rembus/expose/sum/c2", "POST /rembus/unexpose/sum/c2",
		"POST /rembus/private_topic/news", "POST /rembus/public_topic/news",
		"POST /rembus/authorize/c2/t3", "POST /rembus/unauthorize/c2/t3", "GET /rembus/admin/broker_config",
		"GET /rembus/admin/save_config", "GET /rembus/admin/load_config",
	} {
		s.route(route)
	}
	// These answer without reaching Kafka, so any server of ours can stand for it.
	s.values["kafka"] = s.stream.Broker.Addr
	s.route("POST /des/subscribe", `{"eventTypeName": "Order", "kafkaConfiguration": {"bootstrapServers": "{kafka}"}}`)
	s.route("POST /des/unsubscribe", `{"eventTypeName": "Order"}`)
	s.route("POST /des/deploy", `{"messageType": "Order", "windowSize": 60000, "brokerInstances": "{kafka}"}`)
	s.route("POST /des/undeploy", `{"messageType": "Order"}`)
}

func (s *scene) documentCommands() {
	s.write("one.yaml", fmt.Sprintf(`{"subscribers": [`+spare+`]}`, 8))
	for _, line := range []string{
		"version", "--help", "completion bash", "whoami", "keygen encryption", "keygen jwt key{round}", "token --private-key key{round}.key --subject ops",
		"get", "get -o json", "get -o yaml", "get --phase running", "get s0", "get configurations", "describe s0",
		"export", "validate fleet.yaml", "diff fleet.yaml", "import fleet.yaml", "import one.yaml",
		"validate --offline fleet.yaml", "revisions spare", "get namespaces", "start spare", "seek spare earliest", "stop spare", "delete spare --purge", "reseal",
	} {
		s.command(line)
	}
	var ids []string
	for i := range 100 {
		ids = append(ids, fmt.Sprint("s", 1+10*i))
	}
	s.values["100 ids"] = strings.Join(ids, " ")
	s.command("start {100 ids}")
	s.command("stop {100 ids}")
}

func (s *scene) operatingCommands() {
	s.remember("letter", s.command("dead-letters s0 -o json"))
	s.remember("redrive", s.command("redrive s0 --key 50 --rate 1 --no-wait -o json"))
	for _, line := range []string{
		"redrive list s0", "redrive cancel s0 {redrive}", "dead-letters causes s0", "dead-letters show s0 {letter}", "redrive s0 --id {letter}",
		"dead-letters purge s0 --key 6{round}", "workers", "audit", "drain worker --wait", "undrain worker", "pause", "resume",
	} {
		s.command(line)
	}
	s.awaitAllRunning()
	s.withBlockingMessage(func() { s.command("skip blocked {message}") })
}

func (s *scene) busCommands() {
	s.remember("copy", s.command("bus pull c0 -o json"))
	s.abandonQueue()
	for _, line := range []string{
		"ack {copy}", "publish t0 hello", "topics", "clients", "queues", "set-topic spare", "set-client spare",
		"grant spare publish spare", "withdraw spare publish spare", "subscribe spare spare", "unsubscribe spare spare",
		"delete client spare", "delete topic spare", "purge {queue}", "delete queue {queue}",
	} {
		s.command("bus " + line)
	}
}

// largestJobs use the scene up, so each is timed once.
func (s *scene) largestJobs() {
	s.remember("redrive", s.route("POST subscribers/s0/dead-letters/redrive", `{"rate": 1}`, "all"))
	s.route("POST subscribers/s0/redrives/{redrive}/cancel", "", "all")
	s.route("DELETE subscribers/s0/dead-letters", "", "all")
	s.rememberQueue("t0")
	s.route("DELETE bus/queues/{queue}/messages", "", "the long queue")
	s.route("PUT configurations/shared?restart=true", strings.Replace(s.values["shared"], `"block"`, `"deadLetter"`, 1))
}
