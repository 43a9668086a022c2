// Package deploy_test runs the example configurations under deploy/.
package deploy_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// The example is included in this. Its relative paths are in the prefix directory.
const nginxMain = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	include nginx.conf;
}`

func TestBalancersKeepLinksRightAndOutliveANode(t *testing.T) {
	t.Parallel()
	for program, example := range map[string]string{"haproxy": "haproxy.cfg", "nginx": "nginx.conf"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			database, dir, certificates := servers.Database(t), servers.Dir(t, program), servers.TLS(t)
			first, second := fleet.StartAPI(t, database), fleet.StartAPI(t, database)
			address := fmt.Sprint("127.0.0.1:", servers.FreePort(t))
			write := func(name, content string) string {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
				return filepath.Join(dir, name)
			}
			original, err := os.ReadFile(filepath.Join("..", "..", "deploy", example))
			require.NoError(t, err)
			args := []string{"-f", write(example, strings.NewReplacer(
				"bind :443", "bind "+address, "listen 443", "listen "+address,
				"/etc/subfleet/tls.pem", write("tls.pem", certificates.ServerCert.Text+certificates.ServerKey.Text),
				"192.0.2.11:8080", strings.TrimPrefix(first.URL, "http://"), "192.0.2.12:8080", strings.TrimPrefix(second.URL, "http://"),
			).Replace(string(original)))}
			if program == "nginx" {
				args = []string{"-p", dir, "-e", "stderr", "-c", write("main.conf", nginxMain)}
			}
			servers.Run(t, servers.Command{Path: servers.Program(t, program), Args: args})
			servers.AwaitPort(t, address)

			client := &http.Client{Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig()}, Timeout: fleet.Patience}
			create := func(id string) {
				collection := "https://" + address + "/ambss/v1/configurations"
				response, err := client.Post(collection, "application/json", strings.NewReader(`{"id": "`+id+`", "factory": {"id": "nats"}}`))
				require.NoError(t, err)
				defer response.Body.Close()
				require.Equal(t, http.StatusCreated, response.StatusCode)
				require.Equal(t, collection+"/"+id, response.Header.Get("Location"))
			}
			create("a")
			first.Process.Stop(t)
			for _, id := range []string{"b", "c", "d"} {
				create(id)
			}
			response, err := client.Get("https://" + address + "/metrics")
			require.NoError(t, err)
			defer response.Body.Close()
			require.Equal(t, http.StatusForbidden, response.StatusCode)
		})
	}
}
