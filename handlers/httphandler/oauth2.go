package httphandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

// OAuth2 is the client credentials grant.
type OAuth2 struct {
	TokenURL     setting.URL       `json:"tokenUrl" required:"true" doc:"The provider's token endpoint."`
	ClientID     string            `json:"clientId" required:"true" doc:"The client's id."`
	ClientSecret setting.Secret    `json:"clientSecret" doc:"The client's secret."`
	Scopes       []string          `json:"scopes" doc:"Scopes to ask for."`
	Params       map[string]string `json:"params" doc:"Further form fields of the token request, such as audience."`
	TLS          *setting.TLS      `json:"tls" doc:"Trust and client certificate for the token endpoint."`
}

// Check implements setting.Checker.
func (o *OAuth2) Check() (problems setting.Problems) {
	if _, err := o.TokenURL.ParseHTTP(); err != nil {
		problems.Add("tokenUrl", "%s", err)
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

type tokenSource struct {
	grant    clientcredentials.Config
	client   *http.Client
	current  atomic.Pointer[token]
	fetching chan struct{}
}

func newTokenSource(o *OAuth2, env drivers.Env) (*tokenSource, error) {
	config, err := o.TLS.Config()
	if err != nil {
		return nil, fmt.Errorf("in oauth2: %w", err)
	}
	params := url.Values{}
	for name, value := range o.Params {
		params.Set(name, value)
	}
	return &tokenSource{
		grant: clientcredentials.Config{
			TokenURL: string(o.TokenURL), ClientID: o.ClientID, ClientSecret: string(o.ClientSecret),
			Scopes: o.Scopes, EndpointParams: params,
		},
		client:   env.Dial.HTTPClient(config),
		fetching: make(chan struct{}, 1),
	}, nil
}

func (s *tokenSource) get(ctx context.Context, deadline time.Time) (string, error) {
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

func (s *tokenSource) fetch(ctx context.Context) *token {
	granted, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	now := time.Now()
	// The library's errors quote the URL and the reply, which may hold secrets.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = fmt.Errorf("the token endpoint answered %d %.40s", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("reaching the token endpoint: %w", failure.Err)
	} else if err == nil && !isPrintable(granted.AccessToken) {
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

// refused makes a token that got a 401 expire soon.
func (s *tokenSource) refused(value string) {
	if t := s.current.Load(); t != nil && t.value == value {
		s.current.CompareAndSwap(t, &token{value: value, fetched: t.fetched, renew: t.fetched.Add(refetchPause)})
	}
}
