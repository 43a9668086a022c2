package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgconn"

	"subfleet/api/wire"
	"subfleet/internal/setting"
)

// Errorf returns an error that is answered with the status and the message.
func Errorf(status int, format string, args ...any) *wire.Error {
	return &wire.Error{Status: status, Title: http.StatusText(status), Message: fmt.Sprintf(format, args...)}
}

// withTimeAndPath completes a copy of the error for one request.
func withTimeAndPath(failure wire.Error, path string) *wire.Error {
	failure.Timestamp, failure.Path = time.Now().UnixMilli(), path
	return &failure
}

// WriteError answers a request that no operation handles.
func WriteError(w http.ResponseWriter, r *http.Request, failure *wire.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(failure.Status)
	// A client that has gone cannot be told.
	_ = json.NewEncoder(w).Encode(withTimeAndPath(*failure, r.URL.Path))
}

// statusClientGone is nginx's status for a request that its client gave up.
const statusClientGone = 499

// Explain turns any error into an answer. The cause of a 5xx is only logged,
// since it may name hosts, users and SQL.
func (r *Router) Explain(request *http.Request, err error) *wire.Error {
	if known, ok := errors.AsType[*wire.Error](err); ok {
		return known
	}
	if translated := r.translate(err); translated != nil {
		return translated
	}
	if errors.Is(request.Context().Err(), context.Canceled) {
		return Errorf(statusClientGone, "the client closed the connection")
	}
	if isTransient(err) {
		r.outages.Do(func() { r.log.Warn("PostgreSQL is not available", "error", err) })
		return Errorf(http.StatusServiceUnavailable, "PostgreSQL is not available, or did not answer in time; try again")
	}
	r.log.Error("a request failed", "method", request.Method, "path", request.URL.Path, "error", err)
	return InternalError()
}

// InternalError is the answer to a fault of the node itself.
func InternalError() *wire.Error {
	return Errorf(http.StatusInternalServerError, "an internal error occurred; the node's log has the cause")
}

// isTransient reports whether err, which comes from the database, the only
// server that operations talk to, may pass by itself.
func isTransient(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, deadlock, resources, shutdown, and a standby that was the primary.
		for _, class := range []string{"08", "40", "53", "57", "25006", "25P03", "55P03"} {
			if strings.HasPrefix(refusal.Code, class) {
				return true
			}
		}
		return false
	}
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || pgconn.SafeToRetry(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// newHumaError words the refusals that huma makes before an operation runs.
// It leaves out the offending values, which may be secrets.
func newHumaError(status int, message string, causes ...error) huma.StatusError {
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	var problems setting.Problems
	for _, cause := range causes {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			problems.Add(detail.Location, "%s", detail.Message)
		} else {
			// huma takes a body that breaks off for a fault of its own.
			status = http.StatusBadRequest
			problems.Add("body", "%s", cause)
		}
	}
	failure := Errorf(status, "%s", message)
	if len(problems) > 0 {
		failure.Message, failure.Problems = problems.Error(), problems
	}
	return failure
}
