package busapi

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/bus"
	"subfleet/internal/setting"
)

// Caller is whoever made a request.
type Caller struct {
	// Client is empty unless it gave a client's credentials.
	Client string
	// Actor is its name in the audit log.
	Actor string
	// Admin may act as any client, and administer.
	Admin bool
	// HasToken means an administrator's token, which needs no right on any topic.
	HasToken bool

	// logins is set for a guest, who gave no credentials to an open dialect.
	logins *bus.Logins
}

func (g *Gate) identify(ctx context.Context, header string, publishes bool) (Caller, error) {
	scheme, credentials, _ := strings.Cut(strings.TrimSpace(header), " ")
	isToken := strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "JWT")
	switch {
	case (scheme == "" || isToken) && g.Verifier.Disabled():
		return Caller{Actor: auth.Anonymous.Name, Admin: true}, nil
	case scheme == "" && g.Open:
		return Caller{Actor: auth.Anonymous.Name, logins: g.Logins}, nil
	case scheme == "":
		return Caller{}, bus.Refuse(bus.BadCredentials, "this needs a bus client's id and password, or an administrator's token")
	case isToken:
		return g.identifyToken(ctx, header)
	case !strings.EqualFold(scheme, "Basic"):
		// Rembus's clients leave the scheme out.
		credentials = strings.TrimSpace(header)
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(credentials))
	if err != nil {
		return Caller{}, bus.Refuse(bus.BadCredentials, "the Authorization header is not id:password in base64")
	}
	client, password, _ := strings.Cut(string(decoded), ":")
	check := g.Logins.Check
	if publishes {
		check = g.Logins.Recall
	}
	login, err := check(ctx, client, password)
	if bus.ReasonOf(err) == bus.BadCredentials && password == "" && g.Verifier.Disabled() {
		// Where nothing needs proof, a client that has no password may say who it is.
		if found, missing := g.Logins.Find(ctx, client); missing == nil && !found.HasPassword {
			login, err = found, nil
		}
	}
	return Caller{Client: client, Actor: "client:" + client, Admin: login.Admin}, err
}

func (g *Gate) identifyToken(ctx context.Context, header string) (Caller, error) {
	caller, err := g.Verifier.Authenticate(ctx, header)
	switch {
	case errors.Is(err, auth.ErrIssuerUnavailable):
		return Caller{}, rest.Errorf(http.StatusServiceUnavailable, "%s", err)
	case err != nil:
		return Caller{}, bus.Refuse(bus.BadCredentials, "%s", err)
	case !caller.Has(auth.Admin):
		return Caller{}, bus.Refuse(bus.Forbidden, "this needs %s", g.Verifier.Requirement(auth.Admin))
	}
	return Caller{Actor: caller.Name, Admin: true, HasToken: true}, nil
}

// ActAs is a bus.Owner. A guest may act as a client that has no password.
func (c Caller) ActAs(ctx context.Context, client string) error {
	switch {
	case c.Admin, c.Client == client && client != "":
		return nil
	case c.Client != "":
		return bus.Refuse(bus.Forbidden, "the client %q cannot act as %q", c.Client, setting.Shorten(client))
	}
	login, err := c.logins.Find(ctx, client)
	if login.HasPassword {
		return bus.Refuse(bus.BadCredentials, "the client %q has a password; give it", client)
	}
	return err
}
