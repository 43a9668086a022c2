package httphandler

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpguts"

	"subfleet/handlers/shaping"
	"subfleet/internal/setting"
	"subfleet/message/expression"
)

var methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet}

// shape is the parts of a request that a subscriber's expressions decide.
type shape struct {
	fixedMethod   string
	trailingSlash bool
	// Each of these is nil if it was left out.
	method, path, query, body *shaping.Expression
	headers                   []shaping.Header
}

func (c *Config) shape() (s shape, problems setting.Problems) {
	if c.Method != "" && c.MethodExpression != "" {
		problems.Add("method", "give either method or methodExpression")
	}
	if c.TrailingSlash && c.Path == "" {
		problems.Add("trailingSlash", "needs path; without one, end the url with a slash")
	}
	s = shape{
		fixedMethod: cmp.Or(c.Method, http.MethodPost), trailingSlash: c.TrailingSlash,
		method:  shaping.Compile(&problems, "methodExpression", c.MethodExpression, expression.Key),
		path:    shaping.Compile(&problems, "path", c.Path, expression.List),
		query:   shaping.Compile(&problems, "query", c.Query, expression.Map),
		body:    shaping.Compile(&problems, "body", c.Body, expression.Any),
		headers: shaping.CompileHeaders(&problems, c.HeaderExpressions),
	}
	return s, problems
}

func (s *shape) readsMessages() bool {
	return s.method != nil || s.path != nil || s.query != nil || s.body != nil || len(s.headers) > 0
}

func (s *shape) methodOf(in *expression.Input) (string, error) {
	if s.method == nil {
		return s.fixedMethod, nil
	}
	method, err := s.method.Key(in)
	if err == nil && !slices.Contains(methods, method) {
		err = fmt.Errorf("%.40q is not POST, PUT, PATCH, DELETE or GET", method)
	}
	return method, s.method.Blame(err)
}

// appendPath adds the segments to the URL's own path, with which dst ends.
func (s *shape) appendPath(dst []byte, m *scratch) ([]byte, error) {
	segments, err := s.path.Eval(&m.input)
	if err != nil {
		return nil, err
	}
	if kind := segments.Kind(); kind != expression.KindList {
		return nil, fmt.Errorf("the expression gives %s, but must give a list of segments", kind)
	}
	number := 0
	for segment := range segments.Elements() {
		number++
		if m.text, err = shaping.AppendScalar(m.text[:0], segment); err == nil {
			err = checkSegment(m.text)
		}
		if err != nil {
			return nil, fmt.Errorf("segment %d: %w", number, err)
		}
		dst = appendEscaped(endWithSlash(dst), m.text, plainInSegment)
	}
	if s.trailingSlash {
		dst = endWithSlash(dst)
	}
	return dst, nil
}

func endWithSlash(path []byte) []byte {
	if path[len(path)-1] == '/' {
		return path
	}
	return append(path, '/')
}

// checkSegment refuses what would name the parent of the intended resource, so
// that a message with no id cannot delete a whole collection. Escaping is not
// enough: nginx decodes %2F before it resolves dots, and Tomcat drops what
// follows a semicolon.
func checkSegment(segment []byte) error {
	namesSomething := false
	for step := range bytes.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
		step, _, _ = bytes.Cut(step, []byte(";"))
		if string(step) == ".." {
			return errors.New(`it holds "..", which would leave the path`)
		}
		namesSomething = namesSomething || len(step) > 0 && string(step) != "."
	}
	if !namesSomething {
		return errors.New(`it is null, empty or ".", which would name the resource above it`)
	}
	return nil
}

// appendQuery adds the parameters, the first after separator. fixed are the URL's own.
func (s *shape) appendQuery(dst []byte, separator byte, fixed url.Values, m *scratch) ([]byte, error) {
	parameters, err := s.query.Eval(&m.input)
	if err != nil {
		return nil, err
	}
	if kind := parameters.Kind(); kind != expression.KindMap && kind != expression.KindNull {
		return nil, fmt.Errorf("the expression gives %s, but must give a map", kind)
	}
	for name, given := range parameters.Members() {
		if fixed.Has(name) {
			return nil, fmt.Errorf("the parameter %.40q is in the url already", name)
		}
		values := []expression.Value{given}
		if given.Kind() == expression.KindList {
			values = slices.Collect(given.Elements())
		}
		for _, value := range values {
			if value.Kind() == expression.KindNull {
				continue
			}
			if m.text, err = shaping.AppendScalar(m.text[:0], value); err != nil {
				return nil, fmt.Errorf("the parameter %.40q: %w", name, err)
			}
			dst = appendEscaped(append(dst, separator), name, plainInQuery)
			dst, separator = appendEscaped(append(dst, '='), m.text, plainInQuery), '&'
		}
	}
	return dst, nil
}

func (s *shape) appendHeaders(dst []byte, m *scratch) ([]byte, error) {
	for _, header := range s.headers {
		value, present, err := header.AppendValue(m.text[:0], &m.input)
		switch m.text = value; {
		case err != nil:
			return nil, err
		case !httpguts.ValidHeaderFieldValue(string(value)):
			return nil, header.Blame(errors.New("the value holds a line break or another control character"))
		case len(bytes.Trim(value, " \t")) < len(value):
			return nil, header.Blame(errors.New("the value begins or ends with a space, which HTTP would drop; use trim()"))
		case present:
			dst = appendHeader(dst, header.Name, value)
		}
	}
	return dst, nil
}
