package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/time/rate"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const (
	issuerTimeout = 10 * time.Second
	maxGrantBytes = 64 << 10
)

// Client is the console's registration at the OIDC issuer. With no ID, people
// sign in by pasting a token.
type Client struct {
	// Secret is empty for a public client.
	ID, Secret string
	// Scopes are asked for besides openid.
	Scopes []string
}

// Check reports flags that do not fit together.
func (c Client) Check(issuer string) error {
	switch {
	case c.ID != "" && issuer == "":
		return errors.New("--oidc-client-id needs --oidc-issuer")
	case c.ID == "" && c.Secret != "":
		return errors.New("--oidc-client-secret needs --oidc-client-id")
	}
	return nil
}

// codeFlow is the authorization code flow with PKCE. The browser keeps the
// state and the verifier between the steps, so any node can take either.
type codeFlow struct {
	Options
	// pace keeps a flood of strangers' requests from reaching the issuer.
	pace    *rate.Limiter
	outages rate.Sometimes
}

func newCodeFlow(options Options) *codeFlow {
	return &codeFlow{Options: options, pace: rate.NewLimiter(20, 100), outages: rate.Sometimes{Interval: 10 * time.Second}}
}

type attempt struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// grant is a code with its verifier, or a refresh token.
type grant struct {
	Code         string `json:"code"`
	Verifier     string `json:"verifier"`
	RefreshToken string `json:"refreshToken"`
}

type tokens struct {
	Token        string `json:"token"`
	RefreshToken string `json:"refreshToken,omitempty"`
}

func (f *codeFlow) begin(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), issuerTimeout)
	defer cancel()
	config, err := f.discover(ctx, r)
	if err != nil {
		rest.WriteError(w, r, f.explain(err))
		return
	}
	begun := attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	begun.URL = config.AuthCodeURL(begun.State, oauth2.S256ChallengeOption(begun.Verifier))
	writeJSON(w, begun)
}

func (f *codeFlow) finish(w http.ResponseWriter, r *http.Request) {
	var given grant
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxGrantBytes)).Decode(&given)
	if err != nil || given.RefreshToken == "" && (given.Code == "" || given.Verifier == "") {
		rest.WriteError(w, r, rest.Errorf(http.StatusBadRequest, "body: must be JSON with code and verifier, or with refreshToken"))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), issuerTimeout)
	defer cancel()
	issued, err := f.redeem(ctx, r, given)
	if err != nil {
		rest.WriteError(w, r, f.explain(err))
		return
	}
	token, refusal := f.choose(ctx, issued)
	if refusal != nil {
		rest.WriteError(w, r, refusal)
		return
	}
	writeJSON(w, tokens{Token: token, RefreshToken: issued.RefreshToken})
}

func (f *codeFlow) redeem(ctx context.Context, r *http.Request, given grant) (*oauth2.Token, error) {
	config, err := f.discover(ctx, r)
	if err != nil {
		return nil, err
	}
	if given.RefreshToken != "" {
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: given.RefreshToken}).Token()
	}
	return config.Exchange(ctx, given.Code, oauth2.VerifierOption(given.Verifier))
}

// choose returns the token that the API accepts. Some issuers put the audience
// and the roles in the access token, and others only in the ID token.
func (f *codeFlow) choose(ctx context.Context, issued *oauth2.Token) (string, *wire.Error) {
	idToken, _ := issued.Extra("id_token").(string)
	var faults []string
	for _, candidate := range []struct{ name, token string }{{"access token", issued.AccessToken}, {"ID token", idToken}} {
		if candidate.token == "" {
			continue
		}
		caller, err := f.Verifier.Authenticate(ctx, "Bearer "+candidate.token)
		switch {
		case errors.Is(err, auth.ErrIssuerUnavailable):
			return "", f.explain(err)
		case err != nil:
			faults = append(faults, candidate.name+": "+err.Error())
		case caller.Has(auth.Viewer):
			return candidate.token, nil
		default:
			if roles, err := f.Roles(ctx, caller, ""); err != nil {
				return "", rest.Errorf(http.StatusServiceUnavailable, "the namespaces cannot be read; try again")
			} else if len(roles) > 0 {
				return candidate.token, nil
			}
			faults = append(faults, candidate.name+": it lacks "+f.Verifier.Requirement(auth.Viewer)+", and has no role in a namespace")
		}
	}
	return "", rest.Errorf(http.StatusForbidden, "the issuer knows you, but gave no token that the API accepts (%s)", strings.Join(faults, "; "))
}

func (f *codeFlow) discover(ctx context.Context, r *http.Request) (*oauth2.Config, error) {
	if err := f.pace.Wait(ctx); err != nil {
		return nil, err
	}
	provider, err := oidc.NewProvider(ctx, f.Issuer)
	if err != nil {
		return nil, err
	}
	home := f.PublicURL
	if home == nil {
		home = rest.Origin(r)
	}
	config := &oauth2.Config{
		ClientID: f.Client.ID, ClientSecret: f.Client.Secret, Endpoint: provider.Endpoint(),
		RedirectURL: strings.TrimSuffix(home.String(), "/") + "/",
		Scopes:      append([]string{oidc.ScopeOpenID}, f.Client.Scopes...),
	}
	if f.Client.Secret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return config, nil
}

// explain passes on only a refusal's code, since some issuers quote the request,
// with the client's secret, in the rest.
func (f *codeFlow) explain(err error) *wire.Error {
	if refusal, answered := errors.AsType[*oauth2.RetrieveError](err); answered {
		if refusal.Response.StatusCode < http.StatusInternalServerError {
			return rest.Errorf(http.StatusUnauthorized, "the OIDC issuer refused the sign-in with %s %q; try again, and then check the client's settings there",
				refusal.Response.Status, refusal.ErrorCode)
		}
		err = errors.New("its token endpoint answered " + refusal.Response.Status)
	}
	f.outages.Do(func() { f.Log.Warn("cannot sign in at the OIDC issuer", "issuer", f.Issuer, "error", err) })
	return rest.Errorf(http.StatusServiceUnavailable, "the OIDC issuer does not answer; the node's log has the cause")
}
