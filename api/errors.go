package api

import (
	"errors"
	"net/http"

	"subfleet/api/busapi"
	"subfleet/api/catalog"
	"subfleet/api/rest"
	"subfleet/api/wire"
)

var faultStatuses = map[catalog.Fault]int{
	catalog.Invalid:    http.StatusBadRequest,
	catalog.NotFound:   http.StatusNotFound,
	catalog.WrongState: http.StatusMethodNotAllowed,
	catalog.Conflict:   http.StatusConflict,
	catalog.Stale:      http.StatusPreconditionFailed,
}

// translate words the catalog's and the bus's refusals as HTTP.
func translate(err error) *wire.Error {
	refusal, ok := errors.AsType[*catalog.Error](err)
	if !ok {
		return busapi.Translate(err)
	}
	failure := rest.Errorf(faultStatuses[refusal.Fault], "%s", refusal.Message)
	failure.Problems = refusal.Problems
	return failure
}
