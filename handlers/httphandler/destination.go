package httphandler

import (
	"fmt"
	"net/url"

	"subfleet/handlers"
	"subfleet/internal/oauth"
	"subfleet/internal/setting"
)

// destination is all of a handler that depends on its secrets. It is replaced
// whole when a secret file changes.
type destination struct {
	route    *route
	requests *builder
	// tokens is nil without oauth2.
	tokens      *oauth.Source
	idle        *idleConnections
	releaseIdle func()
	// secrets are cleaned from replies before those are cut to length.
	secrets setting.Scrubber
}

func newDestination(c *Config, env handlers.Env) (*destination, error) {
	// Secrets from files are seen here for the first time.
	if err := c.Check().Err(); err != nil {
		return nil, err
	}
	route, err := newRoute(c, env.Env)
	if err != nil {
		return nil, err
	}
	d := &destination{route: route, requests: newBuilder(c, env, route)}
	if c.OAuth2 != nil {
		if d.tokens, err = c.OAuth2.NewSource(env.Dial); err != nil {
			return nil, fmt.Errorf("oauth2: %w", err)
		}
	}
	d.idle, d.releaseIdle = acquireIdle(c, route)
	d.secrets.AddURL(c.URL)
	d.secrets.AddSecret(c.BearerToken)
	for _, value := range c.Headers {
		d.secrets.AddSecret(value)
	}
	for _, address := range []*url.URL{route.target, route.proxy} {
		if address != nil && address.User != nil {
			d.secrets.Add(basicCredentials(address.User))
		}
	}
	return d, nil
}

// close leaves the connections that are in use. They are closed once they have lain idle.
func (d *destination) close() {
	d.releaseIdle()
	if d.tokens != nil {
		d.tokens.Close()
	}
}
