package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"subfleet/message"
	"subfleet/test/servers"
)

// A message starts with marker and its number, which the handler finds in any
// kind of batch without parsing it. A probe's number is probe.
const (
	marker       = `{"seq":`
	probe        = -1
	smallestSize = 64
)

// filler is random, so that compression gains as little as on real data.
var filler = sync.OnceValue(func() []byte {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return text
})

func (o *options) message(number int) message.Message {
	key := strconv.Itoa(max(number, 0) % o.Keys)
	body := fmt.Appendf(make([]byte, 0, o.Size), `%s%d,"key":"%s","text":"`, marker, number, key)
	for len(body) < o.Size-2 {
		text := filler()[max(number, 0)*7919%len(filler()):]
		body = append(body, text[:min(len(text), o.Size-2-len(body))]...)
	}
	return message.Message{Key: []byte(key), Body: append(body, `"}`...)}
}

// handler is a net/http server that answers 200, and notes what arrives.
type handler struct {
	url   string
	pause time.Duration
	epoch time.Time
	size  int
	// failEvery above 0 has one request of so many, at random, answered with 500.
	failEvery int
	// arrivals holds each message's first arrival, in nanoseconds since epoch.
	arrivals []atomic.Int64
	// latest holds the highest number seen of each key.
	latest                                []atomic.Int64
	arrived, requests, probes, outOfOrder atomic.Int64
	// begun is closed at the first message, and complete at the last.
	begun, complete chan struct{}
	buffers         sync.Pool
}

func startHandler(t servers.T, trial *trial) *handler {
	h := &handler{
		pause: trial.scenario.handlerTime, epoch: time.Now(), size: trial.Size,
		arrivals: make([]atomic.Int64, trial.count), latest: make([]atomic.Int64, trial.Keys),
		begun: make(chan struct{}), complete: make(chan struct{}),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	h.url = "http://" + listener.Addr().String() + "/"
	if trial.scenario.https {
		h.url = "https://" + listener.Addr().String() + "/"
		listener = tls.NewListener(listener, &tls.Config{Certificates: servers.TLS(t).ServerConfig().Certificates})
	}
	server := &http.Server{Handler: h}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
	return h
}

func (h *handler) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	buffer := h.buffers.Get().(*bytes.Buffer)
	defer h.buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(request.Body); err != nil || h.failEvery > 0 && rand.IntN(h.failEvery) == 0 {
		response.WriteHeader(http.StatusInternalServerError)
		return
	}
	time.Sleep(h.pause)
	h.requests.Add(1)
	now := time.Since(h.epoch)
	if id, pipelined := request.Header["Subfleet-Request-Id"]; pipelined {
		response.Header()["Subfleet-Request-Id"] = id
	}
	if digits, shaped := strings.CutPrefix(request.URL.Path, "/items/"); shaped {
		// Its body holds all of the message, and two more fields.
		whole := buffer.Len() > h.size && request.Method == http.MethodPut && request.Header.Get("X-Key") != ""
		if number, err := strconv.Atoi(digits); err == nil && whole && number < len(h.arrivals) {
			h.note(number, now)
		}
		return
	}
	for rest := buffer.Bytes(); ; rest = rest[h.size:] {
		at := bytes.Index(rest, []byte(marker))
		// One that has lost bytes does not count.
		if at < 0 || len(rest)-at < h.size || rest[at+h.size-1] != '}' {
			return
		}
		rest = rest[at:]
		digits, _, _ := bytes.Cut(rest[len(marker):], []byte(","))
		if number, err := strconv.Atoi(string(digits)); err == nil && number < len(h.arrivals) {
			h.note(number, now)
		}
	}
}

func (h *handler) note(number int, now time.Duration) {
	if number == probe {
		h.probes.Add(1)
		return
	}
	if !h.arrivals[number].CompareAndSwap(0, int64(now)) {
		return
	}
	if h.latest[number%len(h.latest)].Swap(int64(number)) > int64(number) {
		h.outOfOrder.Add(1)
	}
	switch h.arrived.Add(1) {
	case 1:
		close(h.begun)
	case int64(len(h.arrivals)):
		close(h.complete)
	}
}
