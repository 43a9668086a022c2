package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"subfleet/api/auth"
)

func TestEachRoleIsOfferedJustTheEditsThatItMayMake(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const file = `subscribers: [{id: a, startOnCreation: false, ` + idleConfig + `}]`
	s.Do("POST import", `{namespaces: [{id: team}], bus: {topics: [{id: t}]}}`).Is(200)
	s.Do("POST import", file).Is(200)
	s.Do("POST namespaces/team/import", file).Is(200)
	b := openBrowser(t, s.URL)
	offers := func(selector string) bool {
		return evaluate[bool](b, "document.querySelector(`"+selector+"`) !== null")
	}

	for _, role := range []struct {
		name, token              string
		operates, edits, isFleet bool
	}{
		{name: "viewer", token: s.Token("viewer", auth.Viewer)},
		{name: "user", token: s.Token("user", auth.User), operates: true},
		{name: "team", token: s.Token("team", "", "team:ADMIN"), operates: true, edits: true},
		{name: "admin", token: s.Token("admin", auth.Admin), operates: true, edits: true, isFleet: true},
	} {
		b.signIn(role.token)
		b.visit("#/subscribers/a")
		b.sees("Throughput")
		assert.Equal(t, role.operates, offers("main button[data-key=Start]"), role.name)
		assert.Equal(t, role.edits, offers(`a[href$="/edit"]`), role.name)

		b.visit("#/import")
		b.fill("yaml", "configurations: [{id: new}]")
		b.click("Preview")
		b.sees("1 change")
		assert.Equal(t, role.edits, offers("button[data-key=Apply]"), role.name)
		b.fill("yaml", "")

		b.visit("#/namespaces")
		b.until("has", "td")
		assert.Equal(t, role.isFleet, offers(`a[href$="/edit"], a[href$="new-namespace"]`), role.name)
		for _, address := range []string{"#/namespaces/team/edit", "#/bus/topics/t/edit"} {
			b.visit(address)
			b.until("isLoaded")
			assert.Equal(t, role.isFleet, offers("form"), "%s at %s", role.name, address)
		}

		b.visit("#/subscribers/a/edit")
		if role.edits {
			b.fill(filterField, "topic == '"+role.name+"'")
			b.click("Save")
			b.sees("a is saved", "Throughput")
		} else {
			b.sees("Not for your role")
		}
		evaluate[bool](b, "sessionStorage.clear(), true")
		b.do(chromedp.Reload())
	}
	assert.Contains(t, s.Do("GET namespaces/team/subscribers/a").Body, "'team'")
	assert.Contains(t, s.Do("GET subscribers/a").Body, "'admin'")
}
