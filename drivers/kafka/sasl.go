package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

const oauthBearer = "OAUTHBEARER"

type oauthSource struct {
	Token        setting.Secret    `json:"token" doc:"A ready token. Give this or tokenUrl."`
	TokenURL     setting.URL       `json:"tokenUrl" doc:"OAuth 2 token endpoint, for the client credentials grant."`
	ClientID     string            `json:"clientId" doc:"Client to ask the token endpoint as."`
	ClientSecret setting.Secret    `json:"clientSecret" doc:"That client's secret."`
	Scopes       []string          `json:"scopes" doc:"Scopes to ask for."`
	TLS          *setting.TLS      `json:"tls" doc:"How to verify the token endpoint."`
	Extensions   map[string]string `json:"extensions" doc:"SASL extensions that the broker asks for, such as logicalCluster."`
}

// Check implements setting.Checker.
func (o *oauthSource) Check() (problems setting.Problems) {
	if (o.Token == "") == (o.TokenURL == "") {
		problems.Add("token", "give either token or tokenUrl")
	}
	if o.TokenURL == "" {
		return problems
	}
	if u, err := url.Parse(string(o.TokenURL)); err != nil || u.Host == "" || u.User != nil || (u.Scheme != "http" && u.Scheme != "https") {
		problems.Add("tokenUrl", "must be an http:// or https:// URL without credentials")
	}
	if o.ClientID == "" {
		problems.Add("clientId", "is required with tokenUrl")
	}
	return problems
}

// mechanism returns nil for a connection that does not authenticate by SASL.
func (c *connection) mechanism(env drivers.Env, user drivers.Endpoint) sasl.Mechanism {
	challenged := scram.Auth{User: user.Username, Pass: string(user.Password)}
	switch {
	case c.OAuth != nil:
		return c.OAuth.mechanism(env)
	case c.Mechanism == "SCRAM-SHA-256":
		return challenged.AsSha256Mechanism()
	case c.Mechanism == "SCRAM-SHA-512":
		return challenged.AsSha512Mechanism()
	case user.Username != "":
		return plain.Auth{User: user.Username, Pass: string(user.Password)}.AsMechanism()
	}
	return nil
}

func (o *oauthSource) mechanism(env drivers.Env) sasl.Mechanism {
	if o.TokenURL == "" {
		return oauth.Auth{Token: string(o.Token), Extensions: o.Extensions}.AsMechanism()
	}
	// A client opens several connections to each broker, which share a token.
	var mu sync.Mutex
	var token *oauth2.Token
	return oauth.Oauth(func(ctx context.Context) (auth oauth.Auth, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !token.Valid() {
			if token, err = o.requestToken(ctx, env); err != nil {
				return auth, fmt.Errorf("getting a token from oauth.tokenUrl: %w", err)
			}
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: o.Extensions}, nil
	})
}

func (o *oauthSource) requestToken(ctx context.Context, env drivers.Env) (*oauth2.Token, error) {
	trust, err := o.TLS.Config()
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Timeout:       patience,
		Transport:     &http.Transport{DialContext: env.Dial, TLSClientConfig: trust, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	grant := clientcredentials.Config{TokenURL: string(o.TokenURL), ClientID: o.ClientID, ClientSecret: string(o.ClientSecret), Scopes: o.Scopes}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text quotes the reply, which may echo the secret.
		return nil, fmt.Errorf("it answered %d; check oauth.clientId, clientSecret and scopes", refusal.Response.StatusCode)
	}
	return token, err
}
