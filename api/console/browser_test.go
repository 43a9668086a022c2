package console_test

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/servers"
)

// patience covers a subscriber that must stall first, on a busy machine.
const patience = 3 * time.Minute

//go:embed testdata/visitor.js
var visitor string

func TestMain(m *testing.M) { servers.Main(m) }

// browser is a Chromium of the test's own. The test fails on any exception,
// policy violation or other message in the browser's console.
type browser struct {
	t    *testing.T
	ctx  context.Context
	home string

	mu sync.Mutex
	// refused are the requests that failed, which the browser logs too.
	refused []string
}

func openBrowser(t *testing.T, home string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(servers.Program(t, "chromium")), chromedp.UserDataDir(servers.Dir(t, "chromium")),
		chromedp.WSURLReadTimeout(patience), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// The browser's own services are not part of the test.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, closeAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeBrowser := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx, home: home + "/"}
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeBrowser()
		closeAllocator()
		listening.Wait()
	})
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.note(message)
		}
	})
	b.do(chromedp.Navigate(b.home))
	return b
}

func (b *browser) note(message chromedp.ConsoleMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case message.Source == "network":
		b.refused = append(b.refused, message.URL+" "+message.Text)
	case message.Type != chromedp.ConsoleDebug:
		b.t.Errorf("the browser's console has %s: %s (%s:%d)", message.Type, message.Text, message.URL, message.Line+1)
	}
}

func (b *browser) refusals() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.refused, "\n")
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, expression)
	return value
}

// until calls a function of testdata/visitor.js until it returns true.
func (b *browser) until(function string, args ...string) {
	b.t.Helper()
	list, err := json.Marshal(args)
	require.NoError(b.t, err)
	call := fmt.Sprintf("%s(...%s ?? [])", function, list)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		// An evaluation fails while the page is being replaced.
		done, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("{"+visitor+"\nisSettled() && Boolean("+call+")}"))
		if done {
			return
		}
		if time.Now().After(deadline) {
			b.photograph("failed-" + b.t.Name())
			require.FailNow(b.t, "waited in vain", "for %s (%v); the page says:\n%s", call, err, evaluate[string](b, "document.body.innerText"))
		}
	}
}

// settle waits until the page has heard of the last change of address, and of each closed dialog.
func (b *browser) settle() {
	b.t.Helper()
	b.until("isSettled")
}

// visit goes to a page, and waits until the one before it is gone.
func (b *browser) visit(address string) {
	b.t.Helper()
	b.settle()
	evaluate[bool](b, fmt.Sprintf(`new Promise(arrived => {
		addEventListener('hashchange', () => arrived(true), {once: true});
		if (location.hash === %[1]q) arrived(true); else location.hash = %[1]q;
	})`, address))
}

// sees waits for each text in turn, in the page or in a toast that came since the last click.
func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("sees", text)
	}
}

func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	b.until("lacks", texts...)
}

// click presses the control with a label, in the row that holds some text if that is given.
func (b *browser) click(label string, inRow ...string) {
	b.t.Helper()
	b.until("click", append([]string{label}, inRow...)...)
}

// clickOn presses the first control that a selector matches.
func (b *browser) clickOn(selector string) {
	b.t.Helper()
	b.until("clickOn", selector)
}

// fill takes the name of a control, its label, or the path of a setting.
func (b *browser) fill(name, value string) {
	b.t.Helper()
	b.until("fill", name, value)
}

func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map(element => element.textContent)", selector))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("token", token)
	b.click("Sign in")
	b.sees("Sign out")
}

// photograph saves a screenshot if SUBFLEET_SCREENSHOTS names a folder.
func (b *browser) photograph(name string) {
	if folder := os.Getenv("SUBFLEET_SCREENSHOTS"); folder != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		assert.NoError(b.t, err)
		assert.NoError(b.t, os.WriteFile(filepath.Join(folder, name+".png"), image, 0o600))
	}
}
