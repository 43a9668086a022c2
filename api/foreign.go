package api

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"subfleet/api/rest"
)

// refuseForeignPages guards a node that asks for no token, which any page open
// in a browser that can reach it could otherwise command.
func refuseForeignPages(listening net.Addr, publicURL *url.URL) func(http.Handler) http.Handler {
	address, isTCP := listening.(*net.TCPAddr)
	onLoopback := isTCP && address.IP.IsLoopback()
	public := cmp.Or(publicURL, &url.URL{})
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch host := (&url.URL{Host: r.Host}).Hostname(); {
			case onLoopback && mayBeRebound(host) && !strings.EqualFold(host, public.Hostname()):
				rest.WriteError(w, r, rest.Errorf(http.StatusForbidden,
					"without authentication this node answers to localhost and not to %q; use that name, or set --public-url", host))
			case isFromForeignPage(r, public) && !opensPage(r):
				rest.WriteError(w, r, rest.Errorf(http.StatusForbidden,
					"without authentication this node refuses requests that may come from another site's page"))
			default:
				next.ServeHTTP(w, r)
			}
		})
	}
}

// mayBeRebound reports whether a stranger's DNS could point the name at this machine.
func mayBeRebound(host string) bool {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress != nil && host != "" && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}

func isFromForeignPage(r *http.Request, public *url.URL) bool {
	// "same-site" is foreign too: it includes every other port of localhost.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	// Browsers send that header only to localhost and over HTTPS.
	if source := cmp.Or(r.Header.Get("Origin"), r.Referer()); source != "" {
		page, err := url.Parse(source)
		return err != nil || page.Host == "" || page.Host != rest.Origin(r).Host && page.Host != public.Host
	}
	// A page can have a GET sent with no trace of its source, as for an image.
	return isFromBrowser(r) && strings.HasSuffix(r.URL.Path, "/start")
}

func isFromBrowser(r *http.Request) bool {
	_, hasLanguage := r.Header["Accept-Language"]
	return hasLanguage && strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

// opensPage lets a link from elsewhere lead to the pages, which change nothing.
func opensPage(r *http.Request) bool {
	return r.Method == http.MethodGet && (r.URL.Path == "/" || r.URL.Path == swaggerPage)
}
