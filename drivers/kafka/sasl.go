package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"subfleet/drivers"
	tokens "subfleet/internal/oauth"
	"subfleet/internal/setting"
)

const oauthBearer = "OAUTHBEARER"

type oauthSource struct {
	Token        setting.Secret    `json:"token" doc:"A ready token. Give this or tokenUrl."`
	TokenURL     setting.URL       `json:"tokenUrl" doc:"OAuth 2 token endpoint, for the client credentials grant."`
	ClientID     string            `json:"clientId" doc:"Client to ask the token endpoint as."`
	ClientSecret setting.Secret    `json:"clientSecret" doc:"That client's secret."`
	Scopes       []string          `json:"scopes" doc:"Scopes to ask for."`
	Params       map[string]string `json:"params" secrets:"password,client_secret,client_assertion,assertion,refresh_token,subject_token,actor_token" since:"2" doc:"Further form fields of the token request, such as audience."`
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
	problems = append(problems, o.grant().Check()...)
	if o.ClientID == "" {
		problems.Add("clientId", "is required with tokenUrl")
	}
	return problems
}

func (o *oauthSource) grant() *tokens.ClientCredentials {
	return &tokens.ClientCredentials{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes, Params: o.Params, TLS: o.TLS}
}

// mechanism returns nil for a connection that does not authenticate by SASL.
func (c *connection) mechanism(env drivers.Env, user drivers.Endpoint) (sasl.Mechanism, error) {
	challenged := scram.Auth{User: user.Username, Pass: string(user.Password)}
	switch {
	case c.OAuth != nil:
		return c.OAuth.mechanism(env)
	case c.Mechanism == "SCRAM-SHA-256":
		return challenged.AsSha256Mechanism(), nil
	case c.Mechanism == "SCRAM-SHA-512":
		return challenged.AsSha512Mechanism(), nil
	case user.Username != "":
		return plain.Auth{User: user.Username, Pass: string(user.Password)}.AsMechanism(), nil
	}
	return nil, nil
}

func (o *oauthSource) mechanism(env drivers.Env) (sasl.Mechanism, error) {
	if o.TokenURL == "" {
		return oauth.Auth{Token: string(o.Token), Extensions: o.Extensions}.AsMechanism(), nil
	}
	// A client opens several connections to each broker, which share a token.
	source, err := o.grant().NewSource(env.Dial)
	if err != nil {
		return nil, drivers.Errorf(drivers.CodeInvalidConnection, "brokerConnection.oauth.tls: %w", err)
	}
	return oauth.Oauth(func(ctx context.Context) (_ oauth.Auth, err error) {
		defer drivers.Recover(env.Log, func(panicked error) { err = panicked })
		// Tokens last long, so no connection is kept for the next.
		defer source.Close()
		token, err := source.Token(ctx, time.Now().Add(requestTimeout))
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("getting a token from oauth.tokenUrl: %w", err)
		}
		return oauth.Auth{Token: token, Extensions: o.Extensions}, nil
	}), nil
}
