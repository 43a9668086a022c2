package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestReadingRetryingAndSkippingParkedMessages(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.startWorker("w1")
	s.subscribe("orders", "fine", "poison "+hostile, "poison "+hostile)
	s.Await(`SELECT count(*) = 2 FROM parked_messages`)
	// Until the worker's next report, Read would look for the message in flight.
	s.Await(`SELECT EXISTS (SELECT FROM subscriber_states WHERE state #> '{blocked,0}' ? 'parked')`)
	b := openBrowser(t, s.URL)

	b.visit("#/subscribers/orders")
	b.click("Read", "poison")
	b.sees("Parked message #1", "Last calls", "cannot take poison "+hostile)
	b.click("Retry now")
	b.sees("1 parked message due now")

	b.click("Parked")
	b.sees("In turn")
	b.resize(380, "light")
	assert.Equal(t, []string{"Message", "Received", "Key", "Body", "Last answer", "Attempts", "Next"}, evaluate[[]string](b,
		`[...document.querySelector('tbody tr').cells].map(cell => getComputedStyle(cell, '::before').content.replaceAll('"', '').trim())`))
	b.photograph("parked-narrow")
	b.resize(1280, "light")
	b.click("#2")
	b.click("Skip its whole key")
	b.sees("Skip this key?")
	b.click("Skip")
	b.sees("No parked messages")
	assert.Equal(t, 2, s.storedLetters())
}
