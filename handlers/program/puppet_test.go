package program_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/handlers"
	"subfleet/handlers/handlertest"
	"subfleet/handlers/program"
)

const ready = `{"outcome": "done"}`

// puppet is the file in which testdata/puppet.py records what happens to it.
type puppet string

type recorded struct {
	Type, Subscriber, JavaPackage, Message string
	Code                                   int
	Immediate                              bool
	Lock, ContentEncoding                  string
	Env                                    map[string]string
	Args                                   []string
	Key, Body                              *string
	KeyBase64, BodyBase64                  []byte
	Headers                                []struct {
		Name, Value             string
		NameBase64, ValueBase64 []byte
	}
}

func newPuppet(t testing.TB) puppet { return puppet(filepath.Join(t.TempDir(), "record")) }

func envIn(dir string) handlers.Env {
	env := handlertest.Env()
	env.ProgramsDir = dir
	return env
}

func (p puppet) settings(startAnswer string, args ...string) handlertest.Settings {
	return handlertest.Settings{"name": "puppet.py", "args": append([]string{string(p), startAnswer}, args...), "javaPackage": "com.example"}
}

func (p puppet) open(t testing.TB, env handlers.Env) handlers.Handler {
	return handlertest.Open(t, program.Kind, p.settings(ready), env)
}

// events returns the recorded lines of the given type, or all for "".
func (p puppet) events(t testing.TB, ofType string) (events []recorded) {
	text, _ := os.ReadFile(string(p))
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var event recorded
		assert.NoError(t, json.Unmarshal(line, &event))
		if ofType == "" || event.Type == ofType {
			events = append(events, event)
		}
	}
	return events
}

func (p puppet) types(t testing.TB) (types []string) {
	for _, event := range p.events(t, "") {
		types = append(types, event.Type)
	}
	return types
}

func (p puppet) awaitMessages(t testing.TB, count int) {
	require.Eventually(t, func() bool { return len(p.events(t, "message")) >= count }, handlertest.Patience, 10*time.Millisecond)
}

// awaitEnd waits until the nth run of the program, and its child, are dead.
func (p puppet) awaitEnd(t testing.TB, n int) {
	require.Eventually(t, func() bool { return !p.alive(t, n) }, handlertest.Patience, 20*time.Millisecond)
}

func (p puppet) alive(t testing.TB, n int) bool {
	lock, err := os.Open(p.events(t, "process")[n].Lock)
	if !assert.NoError(t, err) {
		return true
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}
