package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

// addIdle imports n stopped subscribers, whose ids begin at idle-100.
func (s *scene) addIdle(n int) {
	s.t.Helper()
	var file strings.Builder
	file.WriteString("subscribers:\n")
	for i := range n {
		fmt.Fprintf(&file, `- {id: idle-%d, startOnCreation: false, config: {factory: {id: nats},
  brokerConfig: {subscribeTopic: {subjects: [s]}}, handler: {log: {}}}}`+"\n", 100+i)
	}
	s.Do("POST import", file.String()).Is(200)
}

// waitFor waits until a JavaScript expression is true.
func (b *browser) waitFor(expression string) {
	b.t.Helper()
	b.until("(() => " + expression + ")")
}

func (b *browser) back() {
	b.t.Helper()
	b.settle()
	evaluate[bool](b, `new Promise(done => { addEventListener('popstate', () => done(true), {once: true}); history.back(); })`)
}

func TestTheAddressKeepsThePlace(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addIdle(120)
	b := openBrowser(t, s.URL)
	for _, typed := range []string{"id", "idle"} {
		b.fill("Search", typed)
		b.waitFor(`location.hash === '#/?search=` + typed + `'`)
	}
	b.click("Stopped")
	b.click("Next")
	b.sees("51–100 of 120")
	b.waitFor("scrollY === 0")

	const isAtTheRow = `sees('51–100 of 120') && scrollY > 1000 && holds('input[type=search]', 'idle')`
	b.click("idle-190")
	b.click("Settings")
	b.click("← Subscribers")
	b.waitFor(isAtTheRow)
	b.click("idle-190")
	b.sees("Throughput")
	b.back()
	b.waitFor(isAtTheRow)
	b.do(chromedp.Reload())
	b.waitFor(isAtTheRow)

	// The subscriber's two tabs, this page, and then the steps that led to it.
	for range 4 {
		b.back()
	}
	b.sees("1–50 of 120")
	assert.Equal(t, "#/?search=idle&phase=stopped", evaluate[string](b, "location.hash"))
	b.back()
	b.waitFor(`location.hash === '#/?search=idle'`)
	b.back()
	b.waitFor(`location.hash === '' && holds('input[type=search]', '')`)
}
