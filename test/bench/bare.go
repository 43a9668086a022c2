package main

import (
	"encoding/json"
	"log"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// bareJobVariable names the file whose job makes this program the bare loop.
const bareJobVariable = "SUBFLEET_BENCH_BARE_JOB"

// bareJob describes the least that a consumer can do: receive, POST and
// acknowledge, with no retry, headers or metrics. Any error ends the process.
type bareJob struct {
	Factory, URL, Addr string
	Subscriptions      []subscription
	HandlerURL         string
	Batch, Size        int
	// KeyedCallers above 0 asks for key order; otherwise there is none.
	KeyedCallers int
}

type delivery struct {
	key, body []byte
	// receipt is whatever the source needs to acknowledge it.
	receipt any
	done    bool
}

// loop posts deliveries, and acknowledges the finished prefix every quarter window or 10 ms.
type loop struct {
	bareJob
	window int
	client *fasthttp.HostClient
	calls  chan []*delivery
	nudge  chan struct{}

	mu                   sync.Mutex
	room                 *sync.Cond
	unfinished, finished []*delivery
	filling              []*delivery
	// waiting has an entry for each key that is in a call.
	waiting map[string][]*delivery
}

func runBare(path string) {
	var job bareJob
	must(json.Unmarshal(value(os.ReadFile(path)), &job))
	l := &loop{bareJob: job, window: 1024, nudge: make(chan struct{}, 1), waiting: map[string][]*delivery{}}
	callers := 64
	switch {
	case job.KeyedCallers > 0:
		callers, l.window = job.KeyedCallers, 16384
	case job.Batch > 1:
		callers, l.window = 8, 4096
	}
	// NATS drops a client for which 64 MiB are waiting.
	l.window = min(l.window, max(callers, (32<<20)/job.Size))
	l.room, l.calls = sync.NewCond(&l.mu), make(chan []*delivery, l.window)
	handler := value(url.Parse(job.HandlerURL))
	l.client = &fasthttp.HostClient{Addr: handler.Host, IsTLS: handler.Scheme == "https", MaxConns: callers, WriteBufferSize: 4096 * min(job.Batch, 32)}
	for range callers {
		go l.call()
	}
	acknowledge := l.subscribe()
	for ticker := time.NewTicker(10 * time.Millisecond); ; {
		select {
		case <-ticker.C:
			l.mu.Lock()
			l.flush()
			l.mu.Unlock()
		case <-l.nudge:
		}
		l.mu.Lock()
		finished := l.finished
		l.finished = nil
		l.mu.Unlock()
		if len(finished) > 0 {
			acknowledge(finished)
		}
	}
}

// receive blocks while the window is full.
func (l *loop) receive(d *delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unfinished) >= l.window {
		l.room.Wait()
	}
	l.unfinished = append(l.unfinished, d)
	if l.KeyedCallers > 0 {
		if queue, busy := l.waiting[string(d.key)]; busy {
			l.waiting[string(d.key)] = append(queue, d)
			return
		}
		l.waiting[string(d.key)] = nil
	}
	if l.filling = append(l.filling, d); len(l.filling) == l.Batch {
		l.flush()
	}
}

func (l *loop) flush() {
	if len(l.filling) > 0 {
		l.calls <- l.filling
		l.filling = make([]*delivery, 0, l.Batch)
	}
}

func (l *loop) call() {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI(l.HandlerURL)
	request.Header.SetMethod(fasthttp.MethodPost)
	var lines []byte
	for batch := range l.calls {
		if len(batch) == 1 {
			request.SetBodyRaw(batch[0].body)
		} else {
			lines = lines[:0]
			for _, d := range batch {
				lines = append(append(lines, d.body...), '\n')
			}
			request.SetBodyRaw(lines)
		}
		if must(l.client.Do(&request, &response)); response.StatusCode() != fasthttp.StatusOK {
			log.Fatal("the handler answered ", response.StatusCode())
		}
		l.finish(batch)
	}
}

func (l *loop) finish(batch []*delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range batch {
		d.done = true
		if queue := l.waiting[string(d.key)]; len(queue) > 0 {
			l.waiting[string(d.key)] = queue[1:]
			l.calls <- queue[:1]
		} else {
			delete(l.waiting, string(d.key))
		}
	}
	prefix := 0
	for prefix < len(l.unfinished) && l.unfinished[prefix].done {
		prefix++
	}
	l.finished, l.unfinished = append(l.finished, l.unfinished[:prefix]...), l.unfinished[prefix:]
	if len(l.unfinished) <= l.window*3/4 {
		l.room.Broadcast()
	}
	if len(l.finished) >= l.window/4 {
		select {
		case l.nudge <- struct{}{}:
		default:
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func value[T any](v T, err error) T {
	must(err)
	return v
}
