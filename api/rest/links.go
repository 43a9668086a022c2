package rest

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Page is the output of an operation that lists. Link leads to the next page.
type Page[T any] struct {
	Link string `header:"Link" doc:"The next page, if there is one, with rel=\"next\"."`
	Body []T
}

// NewPage takes up to limit+1 items, the last of which only shows that more follow.
func NewPage[T any](ctx context.Context, r *Router, items []T, limit int, cursor func(T) string) *Page[T] {
	if limit == 0 || len(items) <= limit {
		return &Page[T]{Body: items}
	}
	return &Page[T]{Link: r.NextPage(ctx, cursor(items[limit-1])), Body: items[:limit]}
}

// NextPage returns a Link header that repeats the request, after an item.
func (r *Router) NextPage(ctx context.Context, after string) string {
	request := requestOf(ctx)
	query := request.URL.Query()
	query.Set("after", after)
	// %20 means a space to every operation, and + does not.
	return "<" + r.URL(ctx, request.URL.EscapedPath()) + "?" + strings.ReplaceAll(query.Encode(), "+", "%20") + `>; rel="next"`
}

// URL returns the address of an escaped path, as the operation's caller reaches it.
func (r *Router) URL(ctx context.Context, path string) string {
	if r.publicURL != nil {
		return strings.TrimSuffix(r.publicURL.String(), "/") + path
	}
	return Origin(requestOf(ctx)).String() + path
}

// Origin returns the scheme and host that the client used, going by what a load
// balancer says. A client that forges those headers misleads only itself, as
// no answer may be cached.
func Origin(r *http.Request) *url.URL {
	forwarded := map[string]string{}
	for pair := range strings.SplitSeq(firstOf(r, "Forwarded"), ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		forwarded[strings.ToLower(name)] = strings.Trim(value, `"`)
	}
	origin := &url.URL{Scheme: "http", Host: cmp.Or(forwarded["host"], firstOf(r, "X-Forwarded-Host"), r.Host)}
	if scheme := cmp.Or(forwarded["proto"], firstOf(r, "X-Forwarded-Proto")); strings.EqualFold(scheme, "https") || scheme == "" && r.TLS != nil {
		origin.Scheme = "https"
	}
	usualPort := map[string]string{"http": "80", "https": "443"}[origin.Scheme]
	if port := firstOf(r, "X-Forwarded-Port"); origin.Port() == "" && port != "" && port != usualPort {
		origin.Host += ":" + port
	}
	return origin
}

// firstOf returns what the proxy nearest to the client put in a header.
func firstOf(r *http.Request, header string) string {
	first, _, _ := strings.Cut(r.Header.Get(header), ",")
	return strings.TrimSpace(first)
}
