package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"subfleet/api/wire"
	"subfleet/spec"
)

const maxPage = 1000

// request is a call of the API.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	ifMatch      string
}

func get(elements ...string) request    { return newRequest(http.MethodGet, elements) }
func post(elements ...string) request   { return newRequest(http.MethodPost, elements) }
func remove(elements ...string) request { return newRequest(http.MethodDelete, elements) }

func newRequest(method string, elements []string) request {
	r := request{method: method, path: wire.Prefix, query: url.Values{}}
	for _, element := range elements {
		r.path += "/" + url.PathEscape(element)
	}
	return r
}

// with adds a query parameter, unless its value is empty.
func (r request) with(name, value string) request {
	if value != "" {
		r.query.Set(name, value)
	}
	return r
}

func (r request) withFlag(name string, set bool) request {
	if set {
		r.query.Set(name, "true")
	}
	return r
}

// sendJSON sends a request with a body.
func sendJSON[Body any](ctx context.Context, s *Session, r request, body Body) (answer []byte, err error) {
	if r.body, err = json.Marshal(body); err != nil {
		return nil, fmt.Errorf("writing the request: %w", err)
	}
	return s.send(ctx, r)
}

// send returns the body of a successful answer.
func (s *Session) send(ctx context.Context, r request) ([]byte, error) {
	answer, err := s.open(ctx, s.http, r)
	if err != nil {
		return nil, err
	}
	return readAnswer(answer)
}

func readAnswer(answer io.ReadCloser) ([]byte, error) {
	defer answer.Close()
	body, err := io.ReadAll(answer)
	if err != nil {
		return nil, failf(exitUnavailable, "reading the API's answer: %s", err)
	}
	return body, nil
}

// open is send for a body that is read as it comes.
func (s *Session) open(ctx context.Context, client *http.Client, r request) (io.ReadCloser, error) {
	server, err := url.Parse(strings.TrimSuffix(strings.TrimSuffix(s.server, "/"), wire.Prefix))
	if err != nil || server.Host == "" {
		return nil, failf(exitFailed, "--server is not a URL such as http://127.0.0.1:8080")
	}
	if !spec.ValidNamespace(s.namespace) {
		return nil, failf(exitInvalid, "--namespace is not the id of a namespace: lower-case letters, digits and hyphens")
	}
	// The API reads a + in a pattern as a plus sign.
	target := server.String() + wire.InNamespace(s.namespace, r.path) + "?" + strings.ReplaceAll(r.query.Encode(), "+", "%20")
	outgoing, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, failf(exitFailed, "preparing the request: %s", err)
	}
	// A token copied from a request comes with its scheme.
	if token := strings.TrimPrefix(strings.TrimSpace(s.token), "Bearer "); token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+token)
	}
	if r.ifMatch != "" {
		outgoing.Header.Set("If-Match", r.ifMatch)
	}
	response, err := client.Do(outgoing)
	if err != nil {
		return nil, failf(exitUnavailable, "cannot reach the API (%s); check --server", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	body, err := readAnswer(response.Body)
	if err != nil {
		return nil, err
	}
	var answer wire.Error
	if json.Unmarshal(body, &answer) != nil || answer.Message == "" {
		return nil, failf(exitCodeOf(response.StatusCode), "%s answered %s, and not as subfleet does; check --server", server.Redacted(), response.Status)
	}
	return nil, refusal(answer)
}

// sendPaged joins the pages of a list of numbered records, up to limit of them,
// or all for 0.
func (s *Session) sendPaged(ctx context.Context, r request, limit int) ([]byte, error) {
	all := []json.RawMessage{}
	for {
		size := maxPage
		if limit > 0 {
			size = min(size, limit-len(all))
		}
		page, err := fetch[[]json.RawMessage](ctx, s, r.with("limit", strconv.Itoa(size)))
		if err != nil {
			return nil, err
		}
		if all = append(all, page...); len(page) < size {
			return json.Marshal(all)
		}
		if len(all) == limit {
			s.notef("Showing the first %d; --limit 0 shows all.", limit)
			return json.Marshal(all)
		}
		last, err := decode[struct{ ID int64 }](page[len(page)-1])
		if err != nil {
			return nil, err
		}
		r = r.with("after", strconv.FormatInt(last.ID, 10))
	}
}

func fetch[T any](ctx context.Context, s *Session, r request) (value T, err error) {
	answer, err := s.send(ctx, r)
	if err != nil {
		return value, err
	}
	return decode[T](answer)
}

func decode[T any](answer []byte) (value T, err error) {
	if err := json.Unmarshal(answer, &value); err != nil {
		return value, failf(exitFailed, "the answer is not subfleet's (%s); check --server", err)
	}
	return value, nil
}
