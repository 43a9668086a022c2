package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// startKubernetes starts an API server with no nodes, and returns a function that runs kubectl against it.
func startKubernetes(t *testing.T) (kubectl func(input string, args ...string) (string, error)) {
	dir, certificates := servers.Dir(t, "kubernetes"), servers.TLS(t)
	clients, peers := fmt.Sprint("http://127.0.0.1:", servers.FreePort(t)), fmt.Sprint("http://127.0.0.1:", servers.FreePort(t))
	servers.Run(t, servers.Command{Path: servers.Program(t, "etcd"), Args: []string{
		"--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}})
	// The API server gives up on an etcd that is slow to come.
	servers.AwaitPort(t, strings.TrimPrefix(clients, "http://"))
	tokens, port := filepath.Join(dir, "tokens.csv"), servers.FreePort(t)
	require.NoError(t, os.WriteFile(tokens, []byte("test,test,test,system:masters\n"), 0o600))
	server := servers.Run(t, servers.Command{Path: servers.Program(t, "kube-apiserver"), Args: []string{
		"--etcd-servers", clients, "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port),
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--tls-cert-file", certificates.ServerCert.File, "--tls-private-key-file", certificates.ServerKey.File, "--token-auth-file", tokens,
		"--service-account-issuer", "test", "--service-account-key-file", certificates.ServerCert.File,
		"--service-account-signing-key-file", certificates.ServerKey.File,
	}})
	// A graceful stop takes long, and has nothing to save.
	t.Cleanup(server.Kill)
	kubectl = func(input string, args ...string) (string, error) {
		// It must read no configuration of the user's, which may name a real cluster.
		command := exec.Command(servers.Program(t, "kubectl"), append([]string{
			"--kubeconfig", os.DevNull, "--cache-dir", filepath.Join(dir, "cache"), "--server", fmt.Sprint("https://127.0.0.1:", port),
			"--certificate-authority", certificates.CA.File, "--token", "test", "--namespace", "default", "--warnings-as-errors",
		}, args...)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	servers.AwaitPort(t, fmt.Sprint("127.0.0.1:", port))
	fleet.Eventually(t, "Kubernetes's API server", func() bool {
		_, err := kubectl("", "get", "--raw", "/readyz")
		if err == nil {
			// It makes its namespaces in the background.
			_, err = kubectl("", "get", "namespace", "default")
		}
		return err == nil
	})
	return kubectl
}

func TestKubernetesAcceptsTheManifestsUnderItsStrictestPolicy(t *testing.T) {
	t.Parallel()
	kubectl := startKubernetes(t)
	must := func(args ...string) string {
		output, err := kubectl("", args...)
		require.NoError(t, err, output)
		return output
	}
	must("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
	must("apply", "--validate=strict", "--dry-run=server", "-k", "../../deploy/kubernetes")
	must("apply", "--validate=strict", "-k", "../../deploy/kubernetes-autoscaled")

	target := must("get", "hpa", "subfleet-worker", "-o", "jsonpath={.spec.scaleTargetRef.kind}/{.spec.scaleTargetRef.name}")
	assert.Equal(t, "2", must("get", target, "-o", "jsonpath={.spec.template.spec.containers[0].resources.limits.cpu}"))
	metric := must("get", "hpa", "subfleet-worker", "-o", "jsonpath={.spec.metrics[0].external.metric.name}")
	assert.Contains(t, string(fleet.StartAPI(t, servers.Database(t)).Do("GET /metrics", nil)), "\n"+metric+" 1\n")
	for line := range strings.Lines(must("get", "deployments", "-o", `jsonpath={range .items[*]}{.spec.template.spec.containers[0].args[*]}{"\n"}{end}`)) {
		requireKnownFlags(t, strings.Fields(line))
	}

	// The same checks find a misspelled field and a loosened container.
	manifest, err := os.ReadFile("../../deploy/kubernetes/worker.yaml")
	require.NoError(t, err)
	for fault, change := range map[string]*strings.Replacer{
		"unknown field": strings.NewReplacer("readinessProbe", "readynessProbe"),
		"PodSecurity":   strings.NewReplacer("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"),
	} {
		output, err := kubectl(change.Replace(string(manifest)), "apply", "--validate=strict", "--dry-run=server", "-f", "-")
		assert.Error(t, err)
		assert.Contains(t, output, fault)
	}
}
