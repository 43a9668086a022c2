// Package oauth gets and renews access tokens by OAuth 2's client credentials grant.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"subfleet/internal/egress"
	"subfleet/internal/setting"
)

// ClientCredentials is the settings of the grant.
type ClientCredentials struct {
	TokenURL     setting.URL       `json:"tokenUrl" required:"true" doc:"The provider's token endpoint."`
	ClientID     string            `json:"clientId" required:"true" doc:"The client's id."`
	ClientSecret setting.Secret    `json:"clientSecret" doc:"The client's secret."`
	Scopes       []string          `json:"scopes" doc:"Scopes to ask for."`
	Params       map[string]string `json:"params" secrets:"password,client_secret,client_assertion,assertion,refresh_token,subject_token,actor_token" doc:"Further form fields of the token request, such as audience."`
	TLS          *setting.TLS      `json:"tls" doc:"Trust and client certificate for the token endpoint."`
}

// Check implements setting.Checker.
func (o *ClientCredentials) Check() (problems setting.Problems) {
	if setting.HasPlaceholder(string(o.TokenURL)) {
		problems.Add("tokenUrl", "%s", setting.UnfilledPlaceholder)
	} else if _, err := o.TokenURL.ParseHTTP(); err != nil {
		problems.Add("tokenUrl", "%s", err)
	}
	if setting.HasPlaceholder(o.ClientID) {
		problems.Add("clientId", "%s", setting.UnfilledPlaceholder)
	}
	if setting.IsPlaceholder(string(o.ClientSecret)) {
		problems.Add("clientSecret", "%s", setting.UnfilledPlaceholder)
	}
	return problems
}

// refetchPause keeps callers that fail together from each asking for a token.
const refetchPause = time.Second

// token is the outcome of one token request, good until renew.
type token struct {
	value          string
	err            error
	fetched, renew time.Time
}

// Source keeps one token fresh for many callers. It is safe for concurrent use.
type Source struct {
	grant    clientcredentials.Config
	client   *http.Client
	current  atomic.Pointer[token]
	fetching chan struct{}
}

// NewSource does no I/O. The source reaches the token endpoint through dial.
func (o *ClientCredentials) NewSource(dial egress.Dial) (*Source, error) {
	config, err := o.TLS.Config()
	if err != nil {
		return nil, fmt.Errorf("for the token endpoint: %w", err)
	}
	params := url.Values{}
	for name, value := range o.Params {
		params.Set(name, value)
	}
	return &Source{
		grant: clientcredentials.Config{
			TokenURL: string(o.TokenURL), ClientID: o.ClientID, ClientSecret: string(o.ClientSecret),
			Scopes: o.Scopes, EndpointParams: params,
		},
		client:   dial.HTTPClient(config),
		fetching: make(chan struct{}, 1),
	}, nil
}

// Close frees the source's connections.
func (s *Source) Close() { s.client.CloseIdleConnections() }

// Token returns an access token of printable ASCII. It waits for the endpoint
// until the deadline at most. Its error holds no secret.
func (s *Source) Token(ctx context.Context, deadline time.Time) (string, error) {
	if t := s.current.Load(); t != nil && time.Until(t.renew) > 0 {
		return t.value, t.err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case s.fetching <- struct{}{}:
		defer func() { <-s.fetching }()
	case <-ctx.Done():
		return "", errors.New("the token endpoint did not answer in time")
	}
	t := s.current.Load()
	if t == nil || time.Until(t.renew) <= 0 {
		t = s.fetch(ctx)
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.current.Store(t)
		}
	}
	return t.value, t.err
}

func (s *Source) fetch(ctx context.Context) *token {
	granted, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	now := time.Now()
	// The library's errors quote the URL and the reply, which may hold secrets.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("the token endpoint answered %d %.40s", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("reaching the token endpoint: %w", failure.Err)
	} else if err == nil && strings.ContainsFunc(granted.AccessToken, func(r rune) bool { return r < ' ' || r > '~' }) {
		err = errors.New("the token endpoint gave a token that cannot be sent in a header")
	}
	if err != nil {
		return &token{err: err, fetched: now, renew: now.Add(refetchPause)}
	}
	life := time.Hour
	if !granted.Expiry.IsZero() {
		life = granted.Expiry.Sub(now)
	}
	return &token{value: granted.AccessToken, fetched: now, renew: now.Add(life - min(life/4, time.Minute))}
}

// Refused makes a token that a server turned away expire soon.
func (s *Source) Refused(value string) {
	if t := s.current.Load(); t != nil && t.value == value {
		s.current.CompareAndSwap(t, &token{value: value, fetched: t.fetched, renew: t.fetched.Add(refetchPause)})
	}
}
