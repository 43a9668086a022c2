// Package fleet runs the built binary as API nodes and workers, for tests and
// benchmarks that use subfleet as its users do.
package fleet

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"subfleet/db/embedded"
	"subfleet/test/servers"
)

// EncryptionKey is the key that every node gets.
const EncryptionKey = "c3ViZmxlZXQgdGVzdHMgc2VhbCB3aXRoIHRoaXMhISE="

// build keeps one file for each checkout, so that test binaries share the link.
// The binary has the race detector if its caller has.
var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	info, _ := debug.ReadBuildInfo()
	race := fmt.Sprintf("-race=%t", slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	path := filepath.Join(embedded.CacheDir(), "builds", fmt.Sprintf("%.6x", sha256.Sum256(append(module, race...))), "subfleet")
	// Built beside its place and then moved, since another test binary may be running it.
	fresh := fmt.Sprintf("%s.%d", path, os.Getpid())
	_ = os.Link(path, fresh) // With it in place, go build skips a needless link.
	defer os.Remove(fresh)
	if output, err := exec.Command("go", "build", race, "-o", fresh, "subfleet/cmd/subfleet").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building subfleet: %w\n%s", err, output)
	}
	return path, os.Rename(fresh, path)
})

// Binary returns the path of subfleet, built from this checkout.
func Binary(t servers.T) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

// API is a running API node that asks for no token.
type API struct {
	*servers.Process
	Client
}

// StartAPI starts an API node on a free port, and waits until it serves.
func StartAPI(t servers.T, databaseURL string, flags ...string) *API {
	t.Helper()
	addr := fmt.Sprintf("127.0.0.1:%d", servers.FreePort(t))
	flags = append([]string{"--no-auth", "--listen", addr, "--shutdown-delay", "0s"}, flags...)
	return &API{Process: Run(t, "API is listening", "api", databaseURL, flags...), Client: NewClient(t, "http://"+addr)}
}

// Worker is a running worker.
type Worker struct {
	*servers.Process
	Name string
	// URL is where it serves its health and metrics.
	URL string
}

// StartWorker starts a worker, and waits until it holds its lock.
func StartWorker(t servers.T, databaseURL, name string, flags ...string) *Worker {
	t.Helper()
	addr := fmt.Sprintf("127.0.0.1:%d", servers.FreePort(t))
	flags = append([]string{"--name", name, "--listen", addr}, flags...)
	return &Worker{Process: Run(t, "worker is ready", "worker", databaseURL, flags...), Name: name, URL: "http://" + addr}
}

// Run starts a node and waits until it logs ready. The test fails if the node
// reports a data race or panics.
func Run(t servers.T, ready, command, databaseURL string, flags ...string) *servers.Process {
	t.Helper()
	process := servers.Run(t, servers.Command{
		Path:  Binary(t),
		Args:  append([]string{command, "--database-url", databaseURL}, flags...),
		Env:   []string{"SUBFLEET_ENCRYPTION_KEY=" + EncryptionKey, "GORACE=atexit_sleep_ms=0"},
		Ready: ready,
	})
	t.Cleanup(func() {
		log := process.Log()
		for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
			if at := strings.Index(log, sign); at >= 0 {
				t.Fatalf("subfleet %s:\n%s", command, log[at:min(len(log), at+8000)])
			}
		}
	})
	return process
}
