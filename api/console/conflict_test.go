package console_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestTwoEditsOfOneObjectAreBothShownAndBothKept(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	s.Do("POST import?set=git", `{configurations: [{id: base, delivery: {concurrency: 2}}], namespaces: [{id: team, groups: {USER: [a]}}],
  bus: {topics: [{id: t, public: true}, {id: u}, {id: v}], clients: [{id: c, rights: {publish: [t]}}]}}`).Is(200)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")

	for _, edit := range []struct {
		route, field, mine string
		// theirs replaces a text in the stored document with another.
		theirs [2]string
		// choice settles a clash.
		choice     string
		shown, has []string
	}{
		{
			route: "subscribers/orders", field: filterField, mine: "json.paid", theirs: [2]string{`"shop"`, `"store"`},
			shown: []string{`group "shop" "store"`, `filter "json.paid"`}, has: []string{`"store"`, `"json.paid"`, `"password":"********"`},
		},
		{
			route: "configurations/base", field: "delivery.concurrency", mine: "3", theirs: [2]string{`2`, `4,"key":"body"`}, choice: "Yours",
			shown: []string{"concurrency 2 4", "concurrency 2 3", "You both changed delivery.concurrency"}, has: []string{`"concurrency":3`, `"key":"body"`},
		},
		{
			route: "bus/topics/t", field: "name", mine: "Tea", theirs: [2]string{`,"public":true`, ``},
			shown: []string{"public true", `name "Tea"`}, has: []string{`{"id":"t","name":"Tea"}`},
		},
		{
			route: "bus/clients/c", field: "rights.publish", mine: "t\nu", theirs: [2]string{`["t"]`, `["v"]`}, choice: "Both",
			shown: []string{`["t"] ["v"]`, `["t"] ["t","u"]`}, has: []string{`"publish":["u","v"]`},
		},
		{
			route: "namespaces/team", field: "groups.USER", mine: "b", theirs: [2]string{`["a"]`, `["c"]`}, choice: "Theirs",
			shown: []string{`["a"] ["c"]`, `["a"] ["b"]`}, has: []string{`"USER":["c"]`},
		},
	} {
		b.visit("#/" + edit.route + "/edit")
		b.fill(edit.field, edit.mine)
		s.Do("PUT "+edit.route, strings.Replace(s.Do("GET "+edit.route).Body, edit.theirs[0], edit.theirs[1], 1)).Is(204)
		theirs := s.Do("GET " + edit.route).Header.Get("ETag")
		b.click("Save")
		b.sees(edit.shown...)
		b.photograph("conflict-" + edit.field)
		if edit.choice != "" {
			b.click(edit.choice)
		}
		b.click("Keep both")
		b.sees("their changes and yours")
		assert.Equal(t, theirs, s.Do("GET "+edit.route).Header.Get("ETag"), "nothing is saved yet")
		b.click("Save")
		b.sees(edit.route[strings.LastIndex(edit.route, "/")+1:] + " is saved")
		b.waitFor(`!location.hash.endsWith('/edit')`)
		for _, part := range edit.has {
			assert.Contains(t, s.Do("GET "+edit.route).Body, part)
		}
	}

	for _, member := range []string{"id: base", "id: t\n", "id: c\n"} {
		assert.Contains(t, s.Do("GET export?set=git").Body, member, "an edit leaves it in its set")
	}

	b.visit("#/subscribers/orders/edit")
	b.fill(passwordField, "hush")
	b.fill("config.handler.http.url", "http://app/mine")
	s.Do("PUT subscribers/orders", strings.Replace(s.Do("GET subscribers/orders").Body, `"http":{"url":"http://app/orders"}`, `"log":{}`, 1)).Is(204)
	b.click("Save")
	b.sees("You both changed config.handler", `password "********" secret changed`)
	b.lacks("hush")

	b.visit("#/configurations/base/edit")
	b.fill("delivery.concurrency", "9")
	s.Do("DELETE configurations/base").Is(204)
	b.click("Save")
	b.sees("Someone deleted base")
	s.Do("GET configurations/base").Is(404)
	b.click("Create it again")
	b.sees("base is created", `"concurrency": 9`)

	assert.Empty(t, evaluate[[]string](b, mergeProperties))
}

// mergeProperties merges seeded random edits, and lists the cases that break a rule.
const mergeProperties = `(async () => {
	const {merge, same, copyOf} = await import('./console/editor/merge.js');
	let seed = 1;
	const random = n => (seed = seed * 48271 % 2147483647) % n;
	const paths = ['a', 'b', 'c'].flatMap(outer => ['x', 'y'].map(inner => [outer, inner]));
	const build = values => paths.reduce((all, [outer, inner], i) => values[i] ? {...all, [outer]: {...all[outer], [inner]: values[i]}} : all, {});
	const broken = [];
	for (let i = 0; i < 2000; i++) {
		const base = paths.map(() => random(3));
		const [mine, theirs] = [0, 1].map(() => base.map(value => random(3) ? value : random(3)));
		// Each field has the side that changed it, and mine where both did.
		const wanted = build(base.map((value, at) => mine[at] === value ? theirs[at] : mine[at]));
		const merged = merge(build(base), build(mine), build(theirs), clash => clash.mine);
		const filled = Object.fromEntries(Object.entries(copyOf(merged)).filter(([, part]) => Object.keys(part).length));
		if (!same(filled, wanted)) broken.push(JSON.stringify({base, mine, theirs, merged}));
	}
	return broken;
})()`
