package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
)

// screens ends with the wide one, so that the steps after a tour always have the same layout.
var screens = []struct {
	width  int64
	scheme string
}{{380, "dark"}, {1280, "light"}}

func (b *browser) resize(width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
	b.waitFor(fmt.Sprint("innerWidth === ", width))
}

// tour requires each page to load, to fit the screen, and to name its controls.
func (b *browser) tour(name string, addresses ...string) {
	b.t.Helper()
	for _, address := range addresses {
		b.visit(address)
		b.until("isLoaded")
		b.lacks("could not be loaded", "Not found", "undefined", "NaN", "[object")
		assert.Empty(b.t, evaluate[[]string](b, `[...document.querySelectorAll('input, select, textarea, button, a')]
			.filter(control => !control.labels?.length && !control.ariaLabel && !(control.matches('button, a') && control.textContent))
			.map(control => control.outerHTML)`), address)
		for _, screen := range screens {
			b.resize(screen.width, screen.scheme)
			assert.LessOrEqual(b.t, evaluate[int64](b, "document.documentElement.scrollWidth"), screen.width, address)
			b.photograph(name + strings.NewReplacer("#", "", "/", "-").Replace(address) + "-" + screen.scheme)
		}
	}
}

func TestEveryPageFitsAWideAndANarrowScreen(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	b.tour("empty", "#/", "#/configurations", "#/workers", "#/import", "#/audit", "#/bus", "#/new-subscriber")

	s.startWorker("w1")
	s.subscribe("orders", "fine", "poison "+strings.Repeat("w", 300), `{"total": "invalid"}`)
	s.addUnrunnable(strings.Repeat("w", 200), true)
	s.Do("POST configurations", `{"id": "slow", "delivery": {"concurrency": 1}}`).Is(201)
	s.Await(`SELECT EXISTS (SELECT FROM subscriber_states WHERE (state ->> 'blockedKeys')::bigint > 0) AND EXISTS (SELECT FROM dead_letters)`)
	b.tour("full", "#/", "#/subscribers/orders", "#/subscribers/orders/dead-letters", "#/subscribers/orders/settings", "#/subscribers/orders/history",
		"#/subscribers/orders/edit", "#/configurations", "#/configurations/slow", "#/workers", "#/audit")
}
