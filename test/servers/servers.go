// Package servers starts real, throwaway servers for tests, as child processes
// on free loopback ports. `scripts/install.sh test` gets the programs.
//
// A function such as Database or Redis uses one server for the whole test
// binary, started at first use; tests keep apart on it by using Name. One such
// as NewPostgres or NewRedis starts a server for that test alone, which it may
// stop and start. Servers end with the test binary, however it ends, and
// leave no goroutine in it.
package servers

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"subfleet/db/embedded"
	"subfleet/internal/child"
)

// patience bounds every wait for a server. It allows for a badly overloaded machine.
const patience = 3 * time.Minute

// T is the part of testing.TB that this package needs, so that programs can use it too.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// binary holds what lasts as long as the test binary.
var binary struct {
	sync.Mutex
	dir      string
	sweeper  *child.Guard
	reserved []net.PacketConn
	stops    []func()
}

// Main runs the tests and stops the shared servers. Call it from TestMain.
func Main(m interface{ Run() int }) {
	// go-redis would log to stderr each failure that it also returns.
	logging.Disable()
	code := m.Run()
	StopShared()
	os.Exit(code)
}

// StopShared stops the shared servers and removes all data. None can be used afterwards.
func StopShared() {
	binary.Lock()
	defer binary.Unlock()
	for _, stop := range slices.Backward(binary.stops) {
		stop()
	}
	binary.stops = nil
	if binary.dir != "" {
		_ = os.RemoveAll(binary.dir)
		binary.sweeper.Cancel()
		binary.dir = ""
	}
}

// sharedT gives a server the lifetime of the binary in place of the test's.
type sharedT struct{ T }

func (sharedT) Cleanup(stop func()) {
	binary.Lock()
	defer binary.Unlock()
	binary.stops = append(binary.stops, stop)
}

// Failed is false because each test that uses a shared server shows its log itself.
func (sharedT) Failed() bool { return false }

// shared is a value that the first test to ask for it makes.
type shared[V any] struct {
	once  sync.Once
	value *V
}

func (s *shared[V]) get(t T, start func(T) *V) *V {
	t.Helper()
	s.once.Do(func() { s.value = start(sharedT{t}) })
	if s.value == nil {
		t.Fatalf("the shared server did not start; the first test that used it says why")
	}
	return s.value
}

// Name returns a new name that is valid for a database, queue, topic, stream or client.
func Name(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// Dir returns a new directory, which is removed even if the test binary is killed.
func Dir(t T, name string) string {
	t.Helper()
	parent, err := binaryDir()
	check(t, err)
	dir, err := os.MkdirTemp(parent, name+"-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func binaryDir() (_ string, err error) {
	binary.Lock()
	defer binary.Unlock()
	if binary.dir != "" {
		return binary.dir, nil
	}
	dir, err := os.MkdirTemp("", "subfleet-test-")
	if err != nil {
		return "", err
	}
	// The pause lets the servers finish writing.
	if binary.sweeper, err = child.AtExit(`sleep 3; rm -rf "$1"`, dir); err != nil {
		return "", err
	}
	binary.dir = dir
	return dir, nil
}

// FreePort returns a loopback TCP port that stays free while its server is
// stopped: it lies below the range that outgoing connections use, and a UDP
// socket of the same number keeps other test binaries from choosing it.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := 10000 + mathrand.IntN(22000)
		reservation, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		if !canBind(t, port) {
			_ = reservation.Close()
			continue
		}
		binary.Lock()
		binary.reserved = append(binary.reserved, reservation)
		binary.Unlock()
		return port
	}
	t.Fatalf("found no free port")
	return 0
}

// canBind keeps programs from starting meanwhile. One that started would hold a copy
// of the socket for a moment, and the server that the port is for would find it taken.
func canBind(t T, port int) bool {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(t, err)
	defer func() { _ = syscall.Close(socket) }()
	return syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Program returns the path of an installed program, such as kcat, haproxy or chromium.
func Program(t T, name string) string {
	t.Helper()
	conda, _ := filepath.Glob(filepath.Join(embedded.CacheDir(), "conda", "*", "*bin"))
	dirs := slices.Concat(
		// Debian's rabbitmq-server on PATH is a wrapper for the system's service.
		[]string{filepath.Join(embedded.CacheDir(), "bin"), "/usr/lib/rabbitmq/bin"},
		filepath.SplitList(os.Getenv("PATH")),
		[]string{"/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"},
		conda,
	)
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run scripts/install.sh test", name)
	return ""
}

// await polls until ready returns nil, and otherwise returns its last error.
func await(ready func(context.Context) error, gaveUp func() bool) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		err := ready(ctx)
		cancel()
		if err == nil || gaveUp() || time.Now().After(deadline) {
			return err
		}
	}
}

func never() bool { return false }

// showLogOnFailure prints what is added to a log from now on, if the test fails.
func showLogOnFailure(t T, name, path string) {
	var start int
	if info, err := os.Stat(path); err == nil {
		start = int(info.Size())
	}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		if log := logTail(path, start); log != "" {
			t.Logf("the log of %s ends with:\n%s", name, log)
		}
	})
}

func logTail(path string, start int) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return fmt.Sprint(err)
	}
	if start > len(log) {
		start = 0
	}
	return string(log[max(start, len(log)-4000):])
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
