package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/swaggest/swgui/v5emb"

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
	fileSchema, err := spec.FileSchema()
	if err != nil {
		return fmt.Errorf("writing the JSON Schema: %w", err)
	}
	openAPI, err := json.Marshal(n.router.OpenAPI())
	if err != nil {
		return fmt.Errorf("writing the OpenAPI document: %w", err)
	}
	mux := n.router.Mux
	mux.Get(openAPIPath, serveJSON(openAPI))
	mux.Get(schemaPath, serveJSON(fileSchema))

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

func serveJSON(document []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	}
}
