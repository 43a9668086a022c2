// Package egress opens the connections that subscribers ask for, under the
// operator's rules on destinations.
package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Dial has the signature of net.Dialer.DialContext.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

type checkOnlyKey struct{}

// CheckOnly makes a Dial apply the rules on destinations and, if they pass,
// return no connection and no error. It is for an address behind a proxy.
func CheckOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, checkOnlyKey{}, true)
}

// IsCheckOnly reports whether ctx comes from CheckOnly.
func IsCheckOnly(ctx context.Context) bool {
	return ctx.Value(checkOnlyKey{}) != nil
}

// CheckProxied says why a proxy may not be asked for target, or returns nil.
func (dial Dial) CheckProxied(ctx context.Context, target *url.URL) error {
	conn, err := dial(CheckOnly(ctx), "tcp", HTTPAddress(target))
	if conn != nil {
		return conn.Close()
	}
	return err
}

// HTTPAddress is the host and port of an http or https URL.
func HTTPAddress(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// HTTPClient is for occasional requests. It keeps to the rules on destinations,
// also through the environment's proxy, and follows no redirect.
func (dial Dial) HTTPClient(config *tls.Config) *http.Client {
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         dial,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     10 * time.Second,
			Proxy: func(request *http.Request) (*url.URL, error) {
				proxy, err := proxyFor(request.URL)
				if proxy == nil {
					return nil, err
				}
				return proxy, dial.CheckProxied(request.Context(), request.URL)
			},
		},
	}
}
