package drivers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"subfleet/internal/setting"
)

// Scheme is a URL scheme that a broker takes.
type Scheme struct {
	Name string
	// Port is for URLs that give none.
	Port int
	TLS  bool
	// Path means that the URL may have a path, such as a virtual host.
	Path bool
}

// Schemes lists a broker's schemes. The first is for a Connection without URLs.
type Schemes []Scheme

// Endpoint is one of a Connection's URLs, ready to dial.
type Endpoint struct {
	Scheme string
	// Address is host:port, and safe to show.
	Address string
	// Path is decoded, and empty or starts with a slash.
	Path string
	// Username and Password are the Connection's, or else the URL's.
	Username string
	Password setting.Secret
	// TLS is nil for a plain connection. Its ServerName is set.
	TLS *tls.Config
}

// CheckURLs is for the Check method of the struct that embeds Connection.
func (c Connection) CheckURLs(schemes Schemes) (problems setting.Problems) {
	for i, raw := range c.URLs {
		if _, _, err := schemes.parse(raw); err != nil {
			problems.Add(fmt.Sprintf("urls[%d]", i), "%v", err)
		}
	}
	return problems
}

// Endpoints returns at least one Endpoint, or a CodeInvalidConnection error.
func (c Connection) Endpoints(schemes Schemes) ([]Endpoint, error) {
	urls := c.URLs
	if len(urls) == 0 {
		urls = []setting.URL{setting.URL(schemes[0].Name + "://localhost")}
	}
	endpoints := make([]Endpoint, len(urls))
	for i, raw := range urls {
		parsed, scheme, err := schemes.parse(raw)
		if err != nil {
			return nil, Fatalf(CodeInvalidConnection, "brokerConnection.urls[%d]: %w", i, err)
		}
		password, _ := parsed.User.Password()
		endpoints[i] = Endpoint{
			Scheme:   scheme.Name,
			Address:  net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), strconv.Itoa(scheme.Port))),
			Path:     parsed.Path,
			Username: cmp.Or(c.Username, parsed.User.Username()),
			Password: cmp.Or(c.Password, setting.Secret(password)),
		}
		if scheme.TLS || c.TLS != nil {
			config, err := c.TLS.Config()
			if err != nil {
				// Not fatal: the key may come from a file that is about to be mended.
				return nil, Errorf(CodeInvalidConnection, "brokerConnection: %w", err)
			}
			config.ServerName = cmp.Or(config.ServerName, parsed.Hostname())
			endpoints[i].TLS = config
		}
	}
	return endpoints, nil
}

// parse never quotes the URL: in a malformed one, any part may be the password.
func (s Schemes) parse(raw setting.URL) (*url.URL, Scheme, error) {
	name, _, _ := strings.Cut(string(raw), "://")
	found := slices.IndexFunc(s, func(scheme Scheme) bool { return strings.EqualFold(scheme.Name, name) })
	if found < 0 {
		return nil, Scheme{}, fmt.Errorf("must start with %s", s)
	}
	parsed, err := url.Parse(string(raw))
	switch {
	case err != nil, strings.Contains(parsed.RawPath+parsed.RawQuery+parsed.Fragment, "@"),
		parsed.RawPath == "" && strings.Contains(parsed.Path, "@"):
		err = errors.New("is not a valid URL; percent-encode its credentials, or give them as username and password")
	case parsed.Hostname() == "":
		err = errors.New("has no host")
	case strings.Contains(parsed.Host, ","):
		err = errors.New("names several hosts; give each its own URL")
	case !validPort(parsed.Port()):
		err = errors.New("has a port outside 1 to 65535")
	case parsed.RawQuery != "" || parsed.Fragment != "":
		err = errors.New("takes nothing after ? or #; give options as settings")
	case !s[found].Path && parsed.Path != "" && parsed.Path != "/":
		err = errors.New("takes no path")
	}
	return parsed, s[found], err
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

func (s Schemes) String() string {
	names := make([]string, len(s))
	for i, scheme := range s {
		names[i] = scheme.Name + "://"
	}
	return strings.Join(names, " or ")
}

// Dial opens a connection, and completes the TLS handshake if there is one.
func (e Endpoint) Dial(ctx context.Context, env Env) (net.Conn, error) {
	conn, err := env.Dial(ctx, "tcp", e.Address)
	if err != nil || e.TLS == nil {
		return conn, err
	}
	secured := tls.Client(conn, e.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secured, nil
}

const connectTimeout = 10 * time.Second

// ConnectAny tries the endpoints in turn. Each gets a share of the time that
// ctx has left, so that a silent host cannot keep the others from their turn.
func ConnectAny[C any](ctx context.Context, endpoints []Endpoint, connect func(context.Context, Endpoint) (C, error)) (C, error) {
	var failures error
	for i, endpoint := range endpoints {
		timeout := connectTimeout
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(timeout, time.Until(deadline)/time.Duration(len(endpoints)-i))
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err := connect(attempt, endpoint)
		cancel()
		if err == nil {
			return conn, nil
		}
		if failures == nil {
			failures = fmt.Errorf("connecting to %s: %w", endpoint.Address, err)
		} else {
			failures = fmt.Errorf("%w; to %s: %w", failures, endpoint.Address, err)
		}
	}
	var none C
	return none, failures
}
