package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"subfleet/internal/wait"
)

// ErrIssuerUnavailable means that a token could be neither accepted nor refused.
var ErrIssuerUnavailable = errors.New("the token cannot be checked, since the OIDC issuer does not answer; the node's log has the cause")

const (
	issuerTimeout = 10 * time.Second
	// keyLifetime is how long a key that the issuer withdrew is still trusted.
	keyLifetime = 5 * time.Minute
	// unsignedToken is {"alg":"RS256"} with no claims. go-oidc fetches keys only
	// for a token that none of its keys fits, and no key fits this one.
	unsignedToken = "eyJhbGciOiJSUzI1NiJ9.e30.AA"
)

// issuerKeys is an oidc.KeySet that can be made while the issuer is down.
type issuerKeys struct {
	url  string
	keys atomic.Pointer[oidc.RemoteKeySet]
	// tried is closed after the first attempt to fetch the keys.
	tried chan struct{}
}

func newIssuerKeys(url string) *issuerKeys {
	return &issuerKeys{url: url, tried: make(chan struct{})}
}

func (k *issuerKeys) follow(ctx context.Context, log *slog.Logger) {
	ctx = oidc.ClientContext(ctx, &http.Client{Timeout: issuerTimeout, Transport: pacedTransport{rate.NewLimiter(1, 5)}})
	retry := backoff.NewExponentialBackOff()
	retry.MaxInterval = 15 * time.Second
	err := k.refresh(ctx)
	close(k.tried)
	for ctx.Err() == nil {
		pause := keyLifetime
		if err != nil {
			pause = retry.NextBackOff()
			log.Warn("cannot fetch the OIDC issuer's keys; trying again", "issuer", k.url, "error", err)
		} else {
			retry.Reset()
		}
		if wait.Sleep(ctx, pause) {
			err = k.refresh(ctx)
		}
	}
}

// refresh leaves the known keys in place if it fails.
func (k *issuerKeys) refresh(ctx context.Context) error {
	provider, err := oidc.NewProvider(ctx, k.url)
	if err != nil {
		return err
	}
	var discovered struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return fmt.Errorf("reading the discovery document: %w", err)
	}
	keys := oidc.NewRemoteKeySet(ctx, discovered.KeysURL)
	if _, err := keys.VerifySignature(ctx, unsignedToken); isFetchError(err) {
		return err
	}
	k.keys.Store(keys)
	return nil
}

// VerifySignature implements oidc.KeySet.
func (k *issuerKeys) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	select {
	case <-k.tried:
	case <-ctx.Done():
	}
	if keys := k.keys.Load(); keys != nil {
		if payload, err := keys.VerifySignature(ctx, token); !isFetchError(err) {
			return payload, err
		}
	}
	if outage, watched := ctx.Value(outageKey{}).(*bool); watched {
		*outage = true
	}
	return nil, ErrIssuerUnavailable
}

// isFetchError relies on go-oidc wrapping a cause only when a fetch failed.
func isFetchError(err error) bool { return errors.Unwrap(err) != nil }

type outageKey struct{}

// watchForOutage carries ErrIssuerUnavailable past go-oidc's verifier, which
// turns the errors of a key set into text.
func watchForOutage(ctx context.Context) (context.Context, *bool) {
	outage := new(bool)
	return context.WithValue(ctx, outageKey{}, outage), outage
}

// pacedTransport keeps a flood of bad tokens, each of which asks for a fetch of
// the keys, from becoming a flood at the issuer.
type pacedTransport struct{ pace *rate.Limiter }

func (t pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.pace.Wait(request.Context()); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(request)
}
