package busapi

import (
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

const (
	busPath = wire.Prefix + "/bus"
	busTag  = "Bus"
)

// putAnswer answers a PUT: 201 if it created something, and otherwise 204.
type putAnswer struct{ Status int }

func answerPut(created bool, err error) (*putAnswer, error) {
	if created {
		return &putAnswer{http.StatusCreated}, err
	}
	return &putAnswer{http.StatusNoContent}, err
}

func schemaOf[T any](s *server) *huma.Schema {
	return s.router.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func operation(route, id, summary string) rest.Operation {
	return rest.Operation{Route: route, ID: id, Tag: busTag, Summary: summary}
}

func takingDocument[T any](s *server, op rest.Operation) rest.Operation {
	op.Takes = rest.JSON(schemaOf[T](s))
	return op
}

func creating(op rest.Operation) rest.Operation {
	op.MayCreate = true
	return op
}

func forViewers(op rest.Operation) rest.Operation {
	op.Role = auth.Viewer
	return op
}
