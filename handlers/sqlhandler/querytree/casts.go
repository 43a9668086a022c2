package querytree

import (
	"slices"
	"strconv"
)

// Cast is one that the statement does not write, and that a parameter's value, or
// each of its elements, goes through.
type Cast struct {
	// Parameter counts from 0.
	Parameter int
	Type      uint32
	// Modifier is the length, scale or precision, or -1 for none.
	Modifier int32
}

// Findings is what a tree says of its statement.
type Findings struct {
	Casts []Cast
	// Relations are the tables and views that it uses.
	Relations []uint32
	// Opaque means that the server left the statement out, as it does with CALL before version 16.
	Opaque bool
}

// Read reads a printed tree.
func Read(tree string) (found Findings) {
	found.visit(parse(tree), nil)
	return found
}

// scope holds the queries around an expression, with the innermost last.
type scope []*node

func (s scope) enter(query *node) scope { return append(slices.Clip(s), query) }

func (s scope) outer(levels int) (scope, *node) {
	if levels < 0 || levels >= len(s) {
		return nil, nil
	}
	return s[:len(s)-levels], s[len(s)-levels-1]
}

// These are values of PostgreSQL's own enums, and OIDs that never change.
const (
	implicitCast   = 2
	scalarSubquery = 4
	unnestFunction = 2331
)

func (f *Findings) visit(n *node, in scope) {
	switch n.kind {
	case "QUERY":
		in, f.Opaque = in.enter(n), f.Opaque || n.field("utilityStmt").text() == "?"
	case "RANGETBLENTRY":
		if id := uint32(n.number("relid")); id != 0 && !slices.Contains(f.Relations, id) {
			f.Relations = append(f.Relations, id)
		}
	case "FUNC":
		f.add(n, n.field("args").item(0), in)
	case "ARRAYCOERCE":
		// The cast of an element is applied to a stand-in for it.
		for cast := n.field("elemexpr"); cast != nil; cast = operandOf(cast) {
			f.add(cast, n.field("arg"), in)
		}
	}
	for _, part := range n.items {
		f.visit(part, in)
	}
}

func (f *Findings) add(cast, operand *node, in scope) {
	if cast.number("funcformat") != implicitCast {
		return
	}
	t := tracer{seen: map[*node]bool{}}
	t.follow(operand, in)
	for _, parameter := range t.parameters {
		found := Cast{parameter, uint32(cast.number("funcresulttype")), modifierOf(cast.field("args").item(1))}
		if !slices.Contains(f.Casts, found) {
			f.Casts = append(f.Casts, found)
		}
	}
}

func operandOf(cast *node) *node {
	if cast.kind == "FUNC" {
		return cast.field("args").item(0)
	}
	return cast.field("arg")
}

// modifierOf reads a constant, which is printed as "4 [ 6 0 10 0 ... ]" with the lowest byte first.
func modifierOf(constant *node) (modifier int32) {
	for place := range 4 {
		part, err := strconv.Atoi(constant.values("constvalue").item(2 + place).text())
		if err != nil {
			return -1
		}
		modifier |= int32(byte(part)) << (8 * place)
	}
	return modifier
}

// tracer finds the parameters that an expression hands on without computing with them.
type tracer struct {
	parameters []int
	// seen ends the search in a recursive query.
	seen map[*node]bool
}

func (t *tracer) follow(n *node, in scope) {
	if n == nil || t.seen[n] {
		return
	}
	t.seen[n] = true
	var sources []*node
	switch n.kind {
	case "PARAM":
		if n.number("paramkind") == 0 {
			t.parameters = append(t.parameters, n.number("paramid")-1)
		}
	case "VAR":
		t.followVariable(n, in)
	case "SUBLINK":
		if n.number("subLinkType") == scalarSubquery {
			t.followColumn(n.field("subselect"), 1, in)
		}
	case "RELABELTYPE", "COERCEVIAIO", "COERCETODOMAIN", "COLLATE":
		sources = []*node{n.field("arg")}
	case "ARRAYCOERCE":
		if element := n.field("elemexpr"); element != nil && (element.kind != "FUNC" || element.number("funcformat") == implicitCast) {
			sources = []*node{n.field("arg")}
		}
	case "FUNC":
		if n.number("funcformat") == implicitCast || n.number("funcid") == unnestFunction {
			sources = []*node{operandOf(n)}
		}
	case "NULLIF":
		sources = []*node{n.field("args").item(0)}
	case "SUBSCRIPTINGREF":
		sources = []*node{n.field("refexpr"), n.field("refassgnexpr")}
	case "COALESCE", "MINMAX":
		sources = n.field("args").list()
	case "ARRAY":
		sources = n.field("elements").list()
	case "CASE":
		sources = []*node{n.field("defresult")}
		for _, branch := range n.field("args").list() {
			sources = append(sources, branch.field("result"))
		}
	}
	for _, source := range sources {
		t.follow(source, in)
	}
}

func (t *tracer) followVariable(variable *node, in scope) {
	in, query := in.outer(variable.number("varlevelsup"))
	entry, column := variable.number("varno"), variable.number("varattno")
	if entry == query.field("onConflict").number("exclRelIndex") {
		t.follow(resultOf(query.field("targetList"), column), in)
		return
	}
	// Each kind of entry has only one of these fields.
	source := query.field("rtable").item(entry - 1)
	t.followColumn(source.field("subquery"), column, in)
	t.follow(source.field("joinaliasvars").item(column-1), in)
	t.follow(source.field("groupexprs").item(column-1), in)
	t.follow(source.field("functions").item(column-1).field("funcexpr"), in)
	for _, row := range source.field("values_lists").list() {
		t.follow(row.item(column-1), in)
	}
	in, query = in.outer(source.number("ctelevelsup"))
	for _, named := range query.field("cteList").list() {
		if named.field("ctename").text() == source.field("ctename").text() {
			t.followColumn(named.field("ctequery"), column, in)
		}
	}
}

func (t *tracer) followColumn(query *node, column int, in scope) {
	in = in.enter(query)
	switch {
	case query.field("setOperations").list() != nil:
		for _, branch := range query.field("rtable").list() {
			t.followColumn(branch.field("subquery"), column, in)
		}
	case query.field("returningList").list() != nil:
		t.follow(resultOf(query.field("returningList"), column), in)
	default:
		t.follow(resultOf(query.field("targetList"), column), in)
	}
}

func resultOf(targets *node, column int) *node {
	for _, target := range targets.list() {
		if target.number("resno") == column {
			return target.field("expr")
		}
	}
	return nil
}
