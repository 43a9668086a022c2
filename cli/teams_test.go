package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api"
	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/spec"
	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// TestTwoTeamsDeployAndRollBack follows "Two teams on one fleet" in the cookbook.
func TestTwoTeamsDeployAndRollBack(t *testing.T) {
	t.Parallel()
	const example = "../examples/teams/"
	var calls sync.Map
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls.Store(fmt.Sprintf("%s %s %s", r.URL.Path, r.Header.Get("Authorization"), body), true)
	}))
	t.Cleanup(service.Close)
	awaitCall := func(call string) {
		fleet.Eventually(t, call, func() bool { _, made := calls.Load(call); return made })
	}
	secrets := map[string]string{"api-token": "of-default"}
	for _, namespace := range []string{"payments", "payments-staging", "shipping", "shipping-staging"} {
		secrets[namespace+"/api-token"] = "of-" + namespace
	}
	database := servers.Database(t)
	node := apitest.StartOn(t, database, func(options *api.Options) { options.Keys, _ = spec.NewKeyring([]string{fleet.EncryptionKey}) })
	fleet.StartWorker(t, database, "worker-1", "--secrets-dir", writeFiles(t, secrets))
	as := func(group string) shell {
		return shell{t: t, flags: []string{"--server", node.URL, "--token", node.Token(group+"-1", "", group)}}
	}
	deploy := func(command, folder, namespace, stage string, more ...string) []string {
		return append([]string{
			command, folder, "-n", namespace, "--var-file", filepath.Join(folder, stage+".env"), "--var", "HOST=" + service.Listener.Addr().String(),
		}, more...)
	}

	operator := shellOf(t, node, auth.Admin)
	operator.run(0, "validate", "--offline", example+"fleet.yaml", "--var-file", example+"fleet.env")
	operator.run(0, "import", example+"fleet.yaml", "--var", "PAYMENTS_HOSTS=127.0.0.1", "--var", "SHIPPING_HOSTS=127.0.0.1")
	for _, team := range []string{"payments", "shipping"} {
		operator.run(0, "validate", "--offline", example+team, "--var-file", example+team+"/staging.env")
		for stage, namespace := range map[string]string{"staging": team + "-staging", "production": team} {
			as(team+"-dev").run(0, deploy("validate", example+team, namespace, stage, "--offline")...)
			as("support").run(2, deploy("diff", example+team, namespace, stage, "--set", "git", "--prune")...)
			as("support").run(3, deploy("import", example+team, namespace, stage)...)
			as(team+"-dev").run(0, deploy("import", example+team, namespace, stage, "--set", "git", "--prune", "--restart", "--wait")...)
		}
	}
	payments := as("payments-dev")
	payments.run(3, deploy("import", example+"payments", "shipping", "production")...)
	assert.Contains(t, payments.run(5, deploy("import", example+"payments", "payments-staging", "production", "--set", "git")...).notes, "allow.busTopics")
	assert.Regexp(t, `^ID +SUBSCRIBERS +REPLICAS\npayments +1 of 500 +1 of 1000\npayments-staging .*\n$`, payments.run(0, "get", "namespaces").out)

	node.Do("POST bus/topics/staging.orders/messages", "trial")
	node.Do("POST bus/topics/production.orders/messages", "first")
	for _, call := range []string{
		"/charges Bearer of-payments-staging trial", "/parcels Bearer of-shipping-staging trial",
		"/charges Bearer of-payments first", "/parcels Bearer of-shipping first",
	} {
		awaitCall(call)
	}

	// The bad change names a secret that no worker has.
	checkout := t.TempDir()
	require.NoError(t, os.CopyFS(checkout, os.DirFS(example+"payments")))
	good, err := os.ReadFile(filepath.Join(checkout, "orders.yaml"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(checkout, "orders.yaml"), []byte(strings.ReplaceAll(string(good), "api-token", "new-token")), 0o600))
	payments.run(1, deploy("import", checkout, "payments", "production", "--set", "git", "--prune", "--restart", "--wait", "--timeout", "500ms")...)
	node.Await(`SELECT reason LIKE '%secret:payments/new-token' IS TRUE FROM reporting.subscribers WHERE id = 'payments/orders'`)
	node.Do("POST bus/topics/production.orders/messages", "second")
	awaitCall("/parcels Bearer of-shipping second")

	payments.run(0, "rollback", "orders", "-n", "payments", "--restart", "--wait")
	awaitCall("/charges Bearer of-payments second")
	payments.run(0, deploy("diff", example+"payments", "payments", "production", "--set", "git", "--prune")...)
	made := 0
	for range calls.Range {
		made++
	}
	assert.Equal(t, 6, made)
}
