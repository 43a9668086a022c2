// Package httphandler delivers messages as CloudEvents over HTTP/1.1.
//
// It keeps connections of its own, because a general client costs more than
// all the rest of a delivery: here a call is one write from a reused buffer,
// and one read, on the caller's goroutine.
package httphandler

import (
	"mime"
	"strings"

	"golang.org/x/net/http/httpguts"

	"subfleet/handlers"
	"subfleet/internal/oauth"
	"subfleet/internal/setting"
)

// Kind is the HTTP handler.
var Kind = handlers.Kind{Name: "http", Title: "HTTP", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.http.
type Config struct {
	URL            setting.URL               `json:"url" required:"true" doc:"Where messages are posted. A user and password in it are sent as Basic authentication."`
	Headers        map[string]setting.Secret `json:"headers" doc:"Headers to add to every request."`
	ContentType    string                    `json:"contentType" doc:"Media type of every payload, whatever the broker says."`
	TLS            *setting.TLS              `json:"tls" doc:"Trust and client certificate for an https URL."`
	BearerToken    setting.Secret            `json:"bearerToken" doc:"Token for the Authorization header."`
	OAuth2         *oauth.ClientCredentials  `json:"oauth2" doc:"Gets and renews a bearer token with client credentials."`
	SigningSecrets []setting.Secret          `json:"signingSecrets" doc:"Standard Webhooks secrets (whsec_...). Each signs every request, so list two while you rotate."`
	KeepAlive      bool                      `json:"keepAlive" default:"true" doc:"Reuse connections. Turn it off for a server that attends to one connection at a time."`
	Pipelining     bool                      `json:"pipelining" default:"true" doc:"Send several requests before reading their replies, while the server copes and it is faster."`
}

// Traits implements handlers.Config.
func (*Config) Traits() handlers.Traits { return handlers.Traits{} }

// Check implements setting.Checker.
func (c *Config) Check() (problems setting.Problems) {
	var logins []string
	if target, err := c.URL.ParseHTTP(); err != nil {
		problems.Add("url", "%s", err)
	} else {
		if c.TLS != nil && target.Scheme != "https" {
			problems.Add("tls", "needs a url that begins with https://")
		}
		if target.User != nil {
			logins = append(logins, "url")
		}
	}
	for name, value := range c.Headers {
		if cause := headerFault(name, string(value)); cause != "" {
			problems.Add("headers."+name, "%s", cause)
		}
		if strings.EqualFold(name, "Authorization") {
			logins = append(logins, "headers."+name)
		}
	}
	if c.BearerToken != "" {
		logins = append(logins, "bearerToken")
		if cause := headerFault("Authorization", string(c.BearerToken)); cause != "" {
			problems.Add("bearerToken", "%s", cause)
		}
	}
	if c.OAuth2 != nil {
		logins = append(logins, "oauth2")
	}
	if len(logins) > 1 {
		problems.Add(logins[1], "sets the Authorization header, and so does %s; keep one", logins[0])
	}
	if _, _, err := mime.ParseMediaType(c.ContentType); c.ContentType != "" && (err != nil || !isPrintable(c.ContentType)) {
		problems.Add("contentType", "is not a media type such as application/json")
	}
	_, faults := signingKeys(c.SigningSecrets)
	return append(problems, faults...)
}

func headerFault(name, value string) string {
	lower := strings.ToLower(name)
	switch lower {
	case "content-type":
		return "cannot be set here; use contentType"
	case "content-length", "transfer-encoding", "connection", "upgrade", "expect", "te", "trailer", "accept-encoding",
		"subfleet-headers", "webhook-id", "webhook-timestamp", "webhook-signature":
		return "is subfleet's to set"
	}
	switch {
	case strings.HasPrefix(lower, "ce-"):
		return "is subfleet's to set, like every ce- header"
	case !httpguts.ValidHeaderFieldName(name):
		return "is not a valid header name"
	case !httpguts.ValidHeaderFieldValue(strings.TrimSpace(value)):
		return "holds a line break or another control character"
	}
	return ""
}
