package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
)

// centreOf scrolls to the first element that a selector matches.
func (b *browser) centreOf(selector string) (x, y float64) {
	b.t.Helper()
	b.until("has", selector)
	// A pointer hits what was last painted, so two frames must pass.
	centre := evaluate[[2]float64](b, fmt.Sprintf(`(async () => {
		document.querySelector(%[1]q).scrollIntoView({block: 'center'});
		await new Promise(requestAnimationFrame);
		await new Promise(requestAnimationFrame);
		const {x, y, width, height} = document.querySelector(%[1]q).getBoundingClientRect();
		return [x + width / 2, y + height / 2];
	})()`, selector))
	return centre[0], centre[1]
}

func (b *browser) moveToZone(zone string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone})
	require.NoError(b.t, err)
}

func (s *scene) started() []string {
	return apitest.Value[[]string](s.Node, `SELECT ARRAY(SELECT id FROM subscribers WHERE started ORDER BY id)`)
}

func TestStartingAndStoppingFromTheList(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addIdle(4)
	b := openBrowser(t, s.URL)
	b.visit("#/?phase=stopped")

	// The next row moves under the pointer between the two clicks.
	x, y := b.centreOf("td.controls button")
	b.do(chromedp.MouseClickXY(x, y))
	b.waitFor(`has('td.title a') && document.querySelector('td.title a').textContent === 'idle-101'`)
	b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	b.click("All")
	b.click("Stop", "idle-100")
	assert.Equal(t, []string{"idle-100"}, s.started())
	b.click("Stop")
	b.sees("idle-100 is stopped")

	b.clickOn(`[aria-label="Select all on this page"]`)
	b.clickOn(`[aria-label="Select idle-103"]`)
	b.sees("3 selected")
	b.click("Start 3")
	b.sees("3 subscribers are pending")
	assert.Equal(t, []string{"idle-100", "idle-101", "idle-102"}, s.started())

	// What a search hides is no longer selected.
	b.fill("Search", "101")
	b.sees("1 selected")
	b.fill("Search", "NATS")
	b.sees("idle-103")
	b.clickOn(`[aria-label="Select idle-100"]`)
	b.click("Stop 2")
	b.sees("Stop 2 subscribers?", "idle-100, idle-101")
	b.click("Stop")
	b.sees("2 subscribers are stopped")
	assert.Equal(t, []string{"idle-102"}, s.started())
	b.click("Clear")
	b.waitFor(`!has('input:checked') && lacks('selected')`)
	assert.Empty(t, b.refusals())
}

func TestAuditFindsAChangeAndShowsAllOfIt(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	const file = `
configurations: [{id: crm, handler: {http: {url: "http://%[1]s/in"}}}]
subscribers: [{id: orders, replicas: 3, config: {$ref: /configurations/crm, factory: {id: rabbitmq}, name: q, delivery: {ordering: none}, brokerConnection: {password: %[1]s}}}]`
	s.Do("POST import", fmt.Sprintf(file, "old")).Is(200)
	s.Do("POST import?restart=true", fmt.Sprintf(file, "new")).Is(200)
	s.Exec(`INSERT INTO audit_log (time, actor, action, object) VALUES ('2026-01-31 08:00Z', 'Dana', 'stop', 'subscribers/invoices')`)
	b := openBrowser(t, s.URL)
	b.moveToZone("Asia/Tokyo")

	b.click("Audit")
	b.fill("Search", "ORDERS update")
	b.waitFor(`location.hash.includes('search=')`)
	b.until("isLoaded")
	b.lacks("Dana", "configurations/crm")
	b.sees(`config.brokerConnection.password "********" secret changed`, `config.handler.http.url "http://old/in" "http://new/in" inherited`)
	b.fill("Search", "")
	// The search waits for a pause in typing, and must be in the history before the times are.
	b.waitFor(`!location.hash.includes('search=') && sees('Dana')`)
	b.fill("until", "2026-01-31T16:59")
	b.sees("No change matches")
	b.fill("until", "2026-01-31T17:01")
	b.sees("Dana", "Asia/Tokyo")
	b.lacks("subscribers/orders")
	b.back()
	b.waitFor(`sees('No change matches') && holds('[name=until]', '2026-01-31T16:59')`)

	b.visit("#/subscribers/orders/settings")
	b.sees("replicas\t3\tthis subscriber")
}
