package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	"github.com/swaggest/swgui/v5emb"

	"subfleet/api/rest"
	"subfleet/api/routes"
	"subfleet/spec"
)

const (
	openAPIPath = "/ambss/v3/api-docs"
	schemaPath  = "/ambss/schema.json"
	swaggerPath = "/ambss/swagger-ui/"
	swaggerPage = swaggerPath + "index.html"
)

// routeDocs comes last, once the OpenAPI document is complete.
func (n *Node) routeDocs() error {
	if err := routes.DescribeDocuments(n.router.OpenAPI().Components.Schemas); err != nil {
		return err
	}
	addExamples(n.router.OpenAPI())
	mux := n.router.Mux
	mux.Get(openAPIPath, n.serveJSON(func() ([]byte, error) { return json.Marshal(n.router.OpenAPI()) }))
	mux.Get(schemaPath, n.serveJSON(spec.FileSchema))

	swagger := v5emb.New("subfleet", openAPIPath, swaggerPath)
	mux.Get(swaggerPath+"*", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == swaggerPage {
			r.URL.Path = swaggerPath
		}
		swagger.ServeHTTP(w, r)
	})
	mux.Method(http.MethodGet, strings.TrimSuffix(swaggerPath, "/"), http.RedirectHandler(swaggerPage, http.StatusFound))
	return nil
}

// serveJSON writes a document when it is first asked for, since that takes longer than all the rest of a node's start.
func (n *Node) serveJSON(write func() ([]byte, error)) http.HandlerFunc {
	write = sync.OnceValues(write)
	return func(w http.ResponseWriter, r *http.Request) {
		document, err := write()
		if err != nil {
			rest.WriteError(w, r, n.router.Explain(r, err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	}
}
