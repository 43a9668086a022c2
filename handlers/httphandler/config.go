// Package httphandler delivers messages over HTTP/1.1, as CloudEvents or as the
// requests that a subscriber's expressions shape.
//
// A builder writes a call's request into an exchange, and does no I/O. The
// handler sends it on connections of its own, because a general client costs more
// than all the rest of a delivery: here a call is one write from a reused buffer,
// and one read, on the caller's goroutine.
package httphandler

import (
	"maps"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"subfleet/handlers"
	"subfleet/handlers/reply"
	"subfleet/internal/oauth"
	"subfleet/internal/setting"
)

// Kind is the HTTP handler.
var Kind = handlers.Kind{Name: "http", Title: "HTTP", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.http.
type Config struct {
	URL setting.URL `json:"url" required:"true" doc:"Where requests go. A user and password in it are sent as Basic authentication."`

	Method            string                    `json:"method" since:"2" enum:"POST,PUT,PATCH,DELETE,GET" doc:"The method of every request. Left out, POST."`
	MethodExpression  string                    `json:"methodExpression" since:"2" doc:"CEL expression for the method, in place of method."`
	Path              string                    `json:"path" since:"2" private:"true" doc:"CEL expression for a list of segments. Each is escaped and added to the URL's path."`
	TrailingSlash     bool                      `json:"trailingSlash" since:"2" doc:"Put a slash after the last segment of path."`
	Query             string                    `json:"query" since:"2" private:"true" doc:"CEL expression for a map of parameters to add to the URL's query."`
	Headers           map[string]setting.Secret `json:"headers" doc:"Headers to add to every request."`
	HeaderExpressions map[string]string         `json:"headerExpressions" since:"2" private:"true" doc:"Headers to add, each with a CEL expression for its value. Null leaves one out."`
	ForwardHeaders    []string                  `json:"forwardHeaders" since:"2" doc:"Names of the broker's headers that go along, or * for all. Left out, all; with signingSecrets, none."`
	Body              string                    `json:"body" since:"2" doc:"CEL expression for the body: text or bytes as they are, a map or list as JSON, null for none. Left out, the payload."`
	ContentType       string                    `json:"contentType" doc:"Media type of every body, whatever the broker says."`
	BatchFormat       string                    `json:"batchFormat" since:"2" enum:"cloudEvents,jsonLines,jsonArray" doc:"How a batch is written. Setting it turns batches on, unless the request differs for each message. Left out, cloudEvents."`

	Statuses map[string]string `json:"statuses" since:"2" enum:"done,retry,reject,unavailable" doc:"Outcomes for the statuses that should not have their usual one, such as done for 404."`
	ObeyStop bool              `json:"obeyStop" since:"2" doc:"Let a reply stop the subscriber."`

	TLS            *setting.TLS             `json:"tls" doc:"Trust and client certificate for an https URL."`
	BearerToken    setting.Secret           `json:"bearerToken" doc:"Token for the Authorization header."`
	OAuth2         *oauth.ClientCredentials `json:"oauth2" doc:"Gets and renews a bearer token with client credentials."`
	SigningSecrets []setting.Secret         `json:"signingSecrets" doc:"Standard Webhooks secrets (whsec_...). Each signs every request, so list two while you rotate."`
	KeepAlive      bool                     `json:"keepAlive" default:"true" doc:"Reuse connections. Turn it off for a server that attends to one connection at a time."`
	Pipelining     bool                     `json:"pipelining" doc:"Send several requests before reading their replies, if the server echoes the header Subfleet-Request-Id."`
}

// Traits implements handlers.Config.
func (c *Config) Traits() (traits handlers.Traits) {
	switch {
	case c.MethodExpression != "":
		traits.OneAtATime = "methodExpression"
	case c.Path != "":
		traits.OneAtATime = "path"
	case c.Query != "":
		traits.OneAtATime = "query"
	case len(c.HeaderExpressions) > 0:
		traits.OneAtATime = "headerExpressions"
	case c.Method == http.MethodGet:
		traits.OneAtATime = "method"
	case c.BatchFormat != "":
		traits.BatchMessages = 100
	}
	return traits
}

// Since implements setting.Versioned. Older workers would send the broker's headers
// with a signed request, and pipeline without request ids.
func (c *Config) Since() int {
	if len(c.SigningSecrets) > 0 || c.Pipelining {
		return 2
	}
	return 0
}

// Check implements setting.Checker.
func (c *Config) Check() setting.Problems {
	_, ofShape := c.shape()
	_, ofStatuses := c.outcomes()
	_, ofKeys := signingKeys(c.SigningSecrets)
	return slices.Concat(c.checkURL(), c.checkHeaders(), c.checkLogins(), ofShape, ofStatuses, ofKeys)
}

// templateField matches {id} and {{ json.id }}, as API references and other tools write them.
var templateField = regexp.MustCompile(`\{ *[A-Za-z_.][\w.]* *\}`)

func (c *Config) checkURL() (problems setting.Problems) {
	target, err := c.URL.ParseHTTP()
	switch {
	case setting.HasPlaceholder(string(c.URL)):
		problems.Add("url", "holds ${...}, which would be sent as it is; take a part from each message with path or query, or fill it in with subfleet import --var")
	case err != nil:
		problems.Add("url", "%s", err)
	case templateField.MatchString(string(c.URL)):
		problems.Add("url", "holds {...}, which would be sent as it is; take a part from each message with path or query, or write %%7B for a brace that is meant")
	case c.TLS != nil && target.Scheme != "https":
		problems.Add("tls", "needs a url that begins with https://")
	}
	return problems
}

func (c *Config) checkHeaders() (problems setting.Problems) {
	seen := map[string]string{}
	checkName := func(path, name string) {
		lower := strings.ToLower(name)
		if cause := nameFault(lower); cause != "" {
			problems.Add(path, "%s", cause)
		} else if other := seen[lower]; other != "" {
			problems.Add(path, "sets the same header as %s; keep one", other)
		}
		seen[lower] = path
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		checkName("headers."+name, name)
		if cause := valueFault(c.Headers[name]); cause != "" {
			problems.Add("headers."+name, "%s", cause)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.HeaderExpressions)) {
		checkName("headerExpressions."+name, name)
		switch strings.ToLower(name) {
		case "host", "proxy-authorization", "traceparent", "tracestate":
			problems.Add("headerExpressions."+name, "cannot come from a message")
		}
	}
	if cause := valueFault(c.BearerToken); cause != "" {
		problems.Add("bearerToken", "%s", cause)
	}
	if _, _, err := mime.ParseMediaType(c.ContentType); c.ContentType != "" && (err != nil || !isPrintable(c.ContentType)) {
		problems.Add("contentType", "is not a media type such as application/json")
	}
	return problems
}

func (c *Config) checkLogins() (problems setting.Problems) {
	var logins []string
	if target, err := c.URL.ParseHTTP(); err == nil && target.User != nil {
		logins = append(logins, "url")
	}
	logins = append(logins, c.settingsOfHeader("Authorization")...)
	if c.BearerToken != "" {
		logins = append(logins, "bearerToken")
	}
	if c.OAuth2 != nil {
		logins = append(logins, "oauth2")
	}
	if len(logins) > 1 {
		problems.Add(logins[1], "sets the Authorization header, and so does %s; keep one", logins[0])
	}
	return problems
}

// settingsOfHeader returns the paths of the settings that give a header.
func (c *Config) settingsOfHeader(header string) (paths []string) {
	for name := range c.Headers {
		if strings.EqualFold(name, header) {
			paths = append(paths, "headers."+name)
		}
	}
	for name := range c.HeaderExpressions {
		if strings.EqualFold(name, header) {
			paths = append(paths, "headerExpressions."+name)
		}
	}
	return paths
}

func nameFault(lower string) string {
	switch lower {
	case "content-type":
		return "cannot be set here; use contentType"
	case "content-length", "transfer-encoding", "connection", "upgrade", "expect", "te", "trailer", "accept-encoding",
		"subfleet-headers", "subfleet-request-id", "webhook-id", "webhook-timestamp", "webhook-signature":
		return "is subfleet's to set"
	}
	switch {
	case strings.HasPrefix(lower, "ce-"):
		return "is subfleet's to set, like every ce- header"
	case !httpguts.ValidHeaderFieldName(lower):
		return "is not a valid header name"
	}
	return ""
}

func valueFault(value setting.Secret) string {
	switch {
	case !httpguts.ValidHeaderFieldValue(strings.TrimSpace(string(value))):
		return "holds a line break or another control character"
	case setting.HasPlaceholder(string(value)):
		return setting.UnfilledPlaceholder
	}
	return ""
}

// outcomes reads the setting statuses.
func (c *Config) outcomes() (byStatus map[int]handlers.Outcome, problems setting.Problems) {
	byStatus = map[int]handlers.Outcome{}
	for _, text := range slices.Sorted(maps.Keys(c.Statuses)) {
		status, err := strconv.Atoi(text)
		if err != nil || len(text) != 3 || status < 200 || status > 599 {
			problems.Add("statuses."+setting.Shorten(text), "is not a status from 200 to 599")
		}
		byStatus[status], _ = reply.Outcome(c.Statuses[text]) // Its tag has checked the word.
	}
	return byStatus, problems
}
