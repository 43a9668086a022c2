// Package querytree finds the casts that PostgreSQL puts around a statement's
// parameters. It reads the tree that the server prints for debug_print_rewritten,
// which is the only place that shows them all, and needs no right.
package querytree

import (
	"regexp"
	"strconv"
	"strings"
)

// node is a {KIND :field value ...}, a (list) or a word. Its methods take nil for
// what is not there, so a tree of an unforeseen form leads nowhere.
type node struct {
	// kind has no EXPR at its end, which some versions print and others do not.
	kind   string
	fields map[string]*node
	items  []*node
	word   string
}

// field returns the first value of a field.
func (n *node) field(name string) *node { return n.values(name).item(0) }

func (n *node) values(name string) *node {
	if n == nil {
		return nil
	}
	return n.fields[name]
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) item(i int) *node {
	if i < 0 || i >= len(n.list()) {
		return nil
	}
	return n.items[i]
}

func (n *node) text() string {
	if n == nil {
		return ""
	}
	return n.word
}

func (n *node) number(name string) int {
	number, _ := strconv.Atoi(n.field(name).text()) // What is absent counts as 0.
	return number
}

// token matches a bracket or a word, in which a backslash escapes any character.
var token = regexp.MustCompile(`(?s)[(){}]|(?:\\.|[^\s(){}\\])+`)

type parser struct{ tokens []string }

func parse(text string) *node {
	// The server breaks its lines at spaces.
	p := parser{token.FindAllString(strings.ReplaceAll(text, "\n", " "), -1)}
	return p.value()
}

func (p *parser) next() (next string) {
	if len(p.tokens) > 0 {
		next, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return next
}

func (p *parser) before(closer string) bool { return len(p.tokens) > 0 && p.tokens[0] != closer }

func (p *parser) value() *node {
	n := &node{}
	switch first := p.next(); first {
	case "(":
		for p.before(")") {
			n.items = append(n.items, p.value())
		}
	case "{":
		n.kind, n.fields = strings.TrimSuffix(p.next(), "EXPR"), map[string]*node{}
		for p.before("}") {
			// The first value may be a user's name that begins with a colon.
			name, values := strings.TrimPrefix(p.next(), ":"), []*node{p.value()}
			for p.before("}") && p.tokens[0][0] != ':' {
				values = append(values, p.value())
			}
			n.fields[name] = &node{items: values}
			n.items = append(n.items, values...)
		}
	default:
		return &node{word: first}
	}
	p.next()
	return n
}
