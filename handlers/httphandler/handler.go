package httphandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"subfleet/handlers"
	"subfleet/internal/oauth"
)

type handler struct {
	route     *route
	encoder   *encoder
	tokens    *oauth.Source
	keepAlive bool
	idle      idleConnections
	pipeline  pipelining
	// secrets are cleaned from replies before those are cut to length.
	secrets []string
}

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	// Secrets from files are seen here for the first time.
	if err := c.Check().Err(); err != nil {
		return nil, fmt.Errorf("in handler.http: %w", err)
	}
	route, err := newRoute(c, env.Env)
	if err != nil {
		return nil, fmt.Errorf("in handler.http: %w", err)
	}
	h := &handler{route: route, encoder: newEncoder(c, env, route), keepAlive: c.KeepAlive, secrets: c.secrets(route)}
	h.pipeline.log = env.Log
	if !c.Pipelining || !c.KeepAlive {
		h.pipeline.state.Store(off)
	}
	if c.OAuth2 != nil {
		if h.tokens, err = c.OAuth2.NewSource(env.Dial); err != nil {
			return nil, err
		}
	}
	return h, nil
}

func (c *Config) secrets(route *route) []string {
	// Shorter header values, such as a version, would mask innocent text.
	const minHeaderSecret = 6
	secrets := append(c.URL.Credentials(), string(c.BearerToken))
	for _, value := range c.Headers {
		if len(value) >= minHeaderSecret {
			secrets = append(secrets, string(value))
		}
	}
	if route.target.User != nil {
		secrets = append(secrets, basicCredentials(route.target.User))
	}
	if route.proxy != nil && route.proxy.User != nil {
		secrets = append(secrets, basicCredentials(route.proxy.User))
	}
	return secrets
}

func (h *handler) Close(context.Context) error {
	h.idle.closeAll()
	if h.tokens != nil {
		h.tokens.Close()
	}
	return nil
}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	calls := [1]handlers.Call{*call}
	if end := h.post(ctx, calls[:], 0); end.err != nil {
		call.SetAll(end.result(ctx))
	}
	call.Stop = calls[0].Stop
}

// ending is how an exchange ended.
type ending struct {
	// answered is how many of the calls, from the first, have their results.
	answered int
	// err is why the next has none. It is nil if the server said that it closes.
	err error
	// unsent is the cause if no request left at all.
	unsent string
	// refused means that a reply was 400, as that to a garbled request would be.
	refused bool
	closed  bool
}

// result is that of the first call without an answer.
func (e ending) result(ctx context.Context) handlers.Result {
	switch {
	case ctx.Err() != nil:
		return interrupted
	case e.unsent != "":
		return unavailable(e.unsent, e.err)
	}
	return brokenResult(e.err)
}

// post sends the calls on one connection. A patience above zero bounds the wait
// for each reply after the first.
func (h *handler) post(ctx context.Context, calls []handlers.Call, patience time.Duration) ending {
	if err := ctx.Err(); err != nil {
		return ending{err: err}
	}
	x, _ := exchanges.Get().(*exchange)
	defer x.release()
	var err error
	if h.tokens != nil {
		if x.token, err = h.tokens.Token(ctx, calls[0].Deadline); err != nil {
			return ending{err: err, unsent: "no OAuth2 token"}
		}
	}
	for i := range calls {
		h.encoder.add(x, &calls[i])
	}
	if c := h.idle.take(ctx); c != nil {
		// The server may have closed it while it lay idle, which is nobody's fault.
		end := h.converse(x, c, calls, patience)
		if end.answered > 0 || errors.Is(end.err, errTimeout) || ctx.Err() != nil {
			return end
		}
	}
	c, err := h.route.dial(ctx, calls[0].Deadline)
	if err != nil {
		return ending{err: err, unsent: "no connection"}
	}
	return h.converse(x, c, calls, patience)
}

// errIdleTimeout stands for the 408 with which some servers close an idle connection.
var errIdleTimeout = errors.New("the server timed the connection out")

// converse writes the requests and reads the replies, then keeps or closes c.
func (h *handler) converse(x *exchange, c *connection, calls []handlers.Call, patience time.Duration) (end ending) {
	c.socket.writeBy(calls[len(calls)-1].Deadline)
	c.socket.expect(len(calls))
	x.send(c)
	for end.answered < len(calls) && !end.closed {
		call := &calls[end.answered]
		deadline := call.Deadline
		if patience > 0 && end.answered > 0 && time.Until(deadline) > patience {
			deadline = time.Now().Add(patience)
		}
		c.socket.readBy(deadline)
		if end.err = x.readReply(); c.socket.timedOut {
			end.err = errTimeout
		} else if end.err == nil && c.used && end.answered == 0 && x.reply.StatusCode() == http.StatusRequestTimeout && x.isLastReply() {
			end.err = errIdleTimeout
		}
		if end.closed = end.err != nil || x.isLastReply(); end.err != nil {
			break
		}
		h.judge(x, call)
		end.answered++
		end.refused = end.refused || x.reply.StatusCode() == http.StatusBadRequest
	}
	if !c.used && end.answered > 0 {
		h.pipeline.keepsAlive.Store(x.reply.Header.IsHTTP11() && (end.answered > 1 || !end.closed))
		c.used = true
	}
	accepted := end.answered == len(calls) && x.reply.StatusCode()/100 == 2
	if x.finish(c, accepted) && !end.closed && h.keepAlive {
		c.socket.gathered(len(calls))
		h.idle.put(c)
	} else {
		c.close()
	}
	return end
}
