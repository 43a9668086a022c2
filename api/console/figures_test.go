package console_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
)

func TestChartsAndHistoryShowWhatHappened(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	// The figures below leave the charts' periods in two minutes, which a browser's start must not use up.
	b := openBrowser(t, s.URL)
	b.until("isLoaded")
	s.addUnrunnable("orders", true)
	// A message every five minutes for a day, every second one with a filtered one, and one short backlog.
	s.Exec(`INSERT INTO throughput SELECT 'orders', date_trunc('minute', now()) - (5 * i + 2) * interval '1 minute', 1, i % 2, 0, 0,
		CASE i WHEN 0 THEN 1000 END FROM generate_series(0, 287) i`)
	worker := s.AddWorker("w")
	worker.Report("orders", "retrying", `{"reasonCode": "handlerUnavailable", "reason": "the handler is down"}`)
	worker.Report("orders", "retrying", `{"reasonCode": "brokerError", "reason": "the broker is down", "lag": 0}`)
	readings := func() string { return strings.Join(b.texts(".reading"), " | ") }

	b.visit("#/subscribers/orders")
	b.sees("1,000 at most")
	assert.Contains(t, readings(), "0 waiting now")
	b.click("1 day")
	b.sees("in the last day")
	assert.Contains(t, readings(), "288 delivered12/h on average | 144 filtered6/h on average")
	b.click("7 days")
	b.sees("in the last 7 days")
	assert.Contains(t, readings(), "288 delivered1.71/h on average")

	b.click("1 day")
	b.sees("in the last day")
	b.do(chromedp.EmulateViewport(380, 800, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.waitFor("innerWidth === 380")
	b.do(chromedp.TapXY(b.centreOf(".plot svg")))
	b.waitFor(`getComputedStyle(document.querySelector('.tip'), '::before').content.includes('12/h delivered')`)

	lostAt := time.Now().Add(-75 * time.Second)
	// One statement has one now().
	s.Exec(`WITH pulse AS (INSERT INTO worker_pulses VALUES ($1, now() - interval '75 seconds'))
		UPDATE state_history SET time = now() - CASE reason_code WHEN 'brokerError' THEN interval '2 hours' ELSE interval '3 hours 58 minutes' END`, worker.ID)
	worker.Die()
	s.Await(`SELECT count(*) = 0 FROM live_workers`)
	b.click("History")
	b.sees("Its worker was lost", "The broker is down", "The handler is down")
	lasted := strings.Join(b.texts("td[data-title=Lasted]"), ",")
	require.Regexp(t, `^[1-9]\d* min( \d+ s)? so far,1 h 58 min,1 h 58 min$`, lasted)
	minutes, err := strconv.Atoi(strings.Fields(lasted)[0])
	require.NoError(t, err)
	assert.LessOrEqual(t, minutes, int(time.Since(lostAt).Minutes())+1)
}
