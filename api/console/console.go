// Package console serves the web console: static files that call the REST API
// from the browser, and the two steps of signing in. Nothing here reads stored
// data, so no route asks for a token.
package console

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"subfleet/api/auth"
	"subfleet/api/rest"
)

//go:embed static
var files embed.FS

// policy allows the console's own files and API, and nothing inline. With no
// trusted type, the browser refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Options are what the console needs of its node.
type Options struct {
	Verifier *auth.Verifier
	Roles    rest.Roles
	// Issuer is the verifier's, if it has one.
	Issuer string
	Client Client
	// PublicURL is where browsers reach the node. It may be nil.
	PublicURL *url.URL
	Version   string
	Log       *slog.Logger
}

// setup is what the page must know before anyone has signed in.
type setup struct {
	Version string `json:"version"`
	// SignIn is none, token or oidc.
	SignIn string `json:"signIn"`
}

// Mount adds the console's routes.
func Mount(mux chi.Router, options Options) error {
	if err := options.Client.Check(options.Issuer); err != nil {
		return err
	}
	page := setup{Version: options.Version, SignIn: "token"}
	switch {
	case options.Verifier.Disabled():
		page.SignIn = "none"
	case options.Client.ID != "":
		page.SignIn = "oidc"
		flow := newCodeFlow(options)
		mux.Post("/console/sign-in", flow.begin)
		mux.Post("/console/token", flow.finish)
	}
	described, err := json.Marshal(describeSettings())
	if err != nil {
		return fmt.Errorf("describing the settings for the console: %w", err)
	}
	mux.Get("/console/setup.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, page) })
	mux.Get("/console/settings.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, json.RawMessage(described)) })
	mux.Get("/", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "index.html") })
	mux.Get("/console/*", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, chi.URLParam(r, "*")) })
	return nil
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	name = "static/" + name
	if file, err := fs.Stat(files, name); err != nil || file.IsDir() {
		rest.WriteError(w, r, rest.Errorf(http.StatusNotFound, "the console has no such file; it is at /"))
		return
	}
	w.Header().Set("Content-Security-Policy", policy)
	// With no-referrer, a node without authentication could not tell its own page from another's.
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	http.ServeFileFS(w, r, files, name)
}

func writeJSON[Body any](w http.ResponseWriter, body Body) {
	w.Header().Set("Content-Type", "application/json")
	// A client that has gone cannot be told.
	_ = json.NewEncoder(w).Encode(body)
}
