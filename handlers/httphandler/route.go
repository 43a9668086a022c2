package httphandler

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/idna"

	"subfleet/drivers"
	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// route is the way to the handler: direct, or through the environment's proxy.
type route struct {
	env           drivers.Env
	target, proxy *url.URL
	// tls is nil for an http URL.
	tls *tls.Config
}

func parseTarget(address setting.URL) (*url.URL, error) {
	target, err := address.ParseHTTP()
	if err == nil && !isPrintable(target.Host) {
		target.Host, err = idna.ToASCII(target.Host)
	}
	return target, err
}

func newRoute(c *Config, env drivers.Env) (*route, error) {
	target, err := parseTarget(c.URL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	r := &route{env: env, target: target}
	if r.proxy, err = httpproxy.FromEnvironment().ProxyFunc()(target); err != nil {
		return nil, fmt.Errorf("choosing a proxy: %w", err)
	}
	if r.proxy != nil && r.proxy.Scheme != "http" && r.proxy.Scheme != "https" {
		return nil, fmt.Errorf("the worker's proxy is %s, but must be http or https; change it, or add %s to NO_PROXY", r.proxy.Scheme, target.Hostname())
	}
	if target.Scheme == "https" {
		if r.tls, err = c.TLS.Config(); err != nil {
			return nil, err
		}
		r.tls.ServerName = cmp.Or(r.tls.ServerName, target.Hostname())
		r.tls.NextProtos = []string{"http/1.1"}
		r.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	return r, nil
}

// forwarded means that a proxy reads the requests, rather than tunnels them.
func (r *route) forwarded() bool { return r.proxy != nil && r.tls == nil }

// requestTarget is the URL as a request line has it.
func (r *route) requestTarget() string {
	target := string(appendEscaped(nil, r.target.RequestURI(), plainInTarget))
	if r.forwarded() {
		return "http://" + r.target.Host + target
	}
	return target
}

func (r *route) appendProxyLogin(dst []byte) []byte {
	if r.proxy.User == nil {
		return dst
	}
	return appendHeader(dst, "Proxy-Authorization", "Basic "+basicCredentials(r.proxy.User))
}

// dial returns a connection that is ready for a request, and ends with ctx.
func (r *route) dial(ctx context.Context, deadline time.Time) (*connection, error) {
	dialing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if r.proxy != nil {
		if err := r.env.Dial.CheckProxied(dialing, r.target); err != nil {
			return nil, err
		}
	}
	raw, err := r.env.Dial(dialing, "tcp", egress.HTTPAddress(cmp.Or(r.proxy, r.target)))
	if err != nil {
		return nil, err
	}
	c := newConnection(ctx, raw)
	c.socket.readBy(deadline)
	c.socket.writeBy(deadline)
	if c.stream, err = r.negotiate(dialing, c.stream); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (r *route) negotiate(ctx context.Context, stream net.Conn) (net.Conn, error) {
	if r.proxy != nil && r.proxy.Scheme == "https" {
		// The first write makes the handshake.
		stream = tls.Client(stream, &tls.Config{ServerName: r.proxy.Hostname(), MinVersion: tls.VersionTLS12})
	}
	if r.tls == nil {
		return stream, nil
	}
	if r.proxy != nil {
		if err := r.tunnel(stream); err != nil {
			return nil, fmt.Errorf("tunnelling through the proxy %s: %w", r.proxy.Host, err)
		}
	}
	secured := tls.Client(stream, r.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS with %s: %w", r.target.Host, err)
	}
	return secured, nil
}

func (r *route) tunnel(stream net.Conn) error {
	address := egress.HTTPAddress(r.target)
	request := r.appendProxyLogin([]byte("CONNECT " + address + " HTTP/1.1\r\nHost: " + address + "\r\n"))
	if _, err := stream.Write(append(request, "\r\n"...)); err != nil {
		return err
	}
	// The reader cannot take too much: in TLS the client speaks first.
	var answer fasthttp.ResponseHeader
	if err := answer.Read(bufio.NewReader(stream)); err != nil {
		return err
	}
	if answer.StatusCode()/100 != 2 {
		return fmt.Errorf("it answered %d", answer.StatusCode())
	}
	return nil
}
