package console_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

// holdRequests keeps every later request back until letRequestsGo() is called.
const holdRequests = `{
	const fetchNow = fetch, gate = Promise.withResolvers();
	window.letRequestsGo = () => { gate.resolve(); return true; };
	window.fetch = (...request) => gate.promise.then(() => fetchNow(...request));
	true
}`

func TestASelectionFollowsEachClickWithoutTheServer(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addIdle(4)
	b := openBrowser(t, s.URL)
	b.sees("idle-103")
	ticked := func() []string {
		return evaluate[[]string](b, `[...document.querySelectorAll('input:checked')].map(box => box.ariaLabel)`)
	}

	evaluate[bool](b, holdRequests)
	b.clickOn(`[aria-label="Select all on this page"]`)
	b.clickOn(`[aria-label="Select idle-103"]`)
	assert.Equal(t, []string{"Select idle-100", "Select idle-101", "Select idle-102"}, ticked())
	b.click("Clear")
	assert.Empty(t, ticked())
	b.clickOn(`[aria-label="Select idle-100"]`)
	b.click("Select all")
	b.clickOn(`[aria-label="Select idle-101"]`)
	b.click("Start 3")
	evaluate[bool](b, "letRequestsGo()")
	b.sees("3 subscribers are pending")
	assert.Equal(t, []string{"idle-100", "idle-102", "idle-103"}, s.started())
}

func TestTheBusIsSearchedWithoutTheServer(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.Do("POST import", `bus: {topics: [{id: invoices}, {id: orders}]}`).Is(200)
	b := openBrowser(t, s.URL)
	b.visit("#/bus")
	b.sees("invoices", "orders")

	evaluate[bool](b, holdRequests)
	b.fill("Search", "ord")
	b.waitFor(`location.hash.includes('search=ord')`)
	assert.Equal(t, []string{"orders"}, b.texts("td b"))
}

func TestARemovedSampleGoesWithoutTheServer(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	b := openBrowser(t, s.URL)
	b.visit("#/subscribers/orders/edit")
	b.click("Paste a message")
	b.fill("sample", `{"n": "first"}`+"\n"+`{"n": "second"}`+"\n"+`{"n": "third"}`)
	b.click("Add")
	b.sees("These could not be tried")

	evaluate[bool](b, holdRequests)
	b.clickOn(".result summary")
	b.click("Remove")
	assert.Len(t, b.texts(".result"), 2)
	b.clickOn(".result:last-child summary")
	b.click("Remove")
	if left := b.texts(".result"); assert.Len(t, left, 1) {
		assert.Contains(t, left[0], "second")
	}
}

func TestNothingCanBeTypedWhileTheEditorSaves(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addOrders()
	b := openBrowser(t, s.URL)
	b.visit("#/subscribers/orders/edit")
	b.click("JSON")
	b.fill("The document", `{"id": "orders", "config": {}}`)
	const takesFocus = `(area => (area.focus(), document.activeElement === area))(document.querySelector('textarea.document'))`

	evaluate[bool](b, holdRequests)
	b.click("Save")
	b.waitFor("!" + takesFocus)
	evaluate[bool](b, "letRequestsGo()")
	b.sees("to correct")
	b.waitFor(takesFocus)
}

// holdFiles keeps the reading of files back until letFilesGo() is called, which ends once they are read.
const holdFiles = `{
	const readNow = FileReader.prototype.readAsDataURL, held = [];
	FileReader.prototype.readAsDataURL = function (file) { held.push([this, file]); };
	window.letFilesGo = () => Promise.all(held.splice(0).map(([reader, file]) => new Promise(done => {
		reader.onloadend = done;
		readNow.call(reader, file);
	}))).then(() => true);
	window.chooseFile = text => {
		const picker = document.querySelector('dialog input[type=file]'), chosen = new DataTransfer();
		chosen.items.add(new File([text], 'corrected.bin'));
		picker.files = chosen.files;
		return picker.dispatchEvent(new Event('change'));
	};
	true
}`

func TestAResendTakesTheLastBodyGivenWhileAFileIsRead(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	s.addUnrunnable("orders", false)
	s.AddDeadLetters("orders", "bad", 1)
	b := openBrowser(t, s.URL)
	b.visit("#/subscribers/orders/dead-letters?correct=1")
	b.until("has", "[name=body]")
	evaluate[bool](b, holdFiles)
	// Each resend is noted and fails, so that the dialog stays.
	evaluate[bool](b, `{
		const fetchNow = fetch;
		window.resent = [];
		window.fetch = (address, options) => address.endsWith('/resend') ? Promise.reject(resent.push(options.body)) : fetchNow(address, options);
		true
	}`)

	evaluate[bool](b, `chooseFile('abc')`)
	b.click("Resend")
	evaluate[bool](b, "letFilesGo()")
	b.waitFor("resent.length === 1")

	evaluate[bool](b, `chooseFile('dropped')`)
	b.fill("body", "typed")
	assert.NotContains(t, b.texts("dialog")[0], "of the chosen file")
	evaluate[bool](b, "letFilesGo()")
	b.click("Resend")
	b.waitFor("resent.length === 2")
	assert.Equal(t, []string{`{"bodyBase64":"YWJj"}`, `{"body":"typed"}`}, evaluate[[]string](b, "resent"))
}
