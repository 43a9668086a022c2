// Package wire holds the JSON bodies of the REST API, and the phases and reason
// codes in them. The API node and the CLI both import it.
package wire

import "subfleet/internal/setting"

// Prefix is the path of the AMBSS routes and of ours.
const Prefix = "/ambss/v1"

// Error is AMBSS's error body, which every failed request gets.
type Error struct {
	Timestamp int64     `json:"timestamp" doc:"Milliseconds since 1970."`
	Status    int       `json:"status"`
	Title     string    `json:"error" doc:"The name of the status."`
	Message   string    `json:"message" doc:"The cause."`
	Path      string    `json:"path"`
	Problems  []Problem `json:"problems,omitempty" doc:"Each fault of the request, by field."`
}

// Problem is one fault of a request.
type Problem = setting.Problem

func (e *Error) Error() string { return e.Message }

// GetStatus implements huma.StatusError.
func (e *Error) GetStatus() int { return e.Status }
