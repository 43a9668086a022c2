package servers

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"subfleet/db/embedded"
)

// erlangCookie is the secret by which the nodes of one test binary know each other.
var erlangCookie = sync.OnceValue(rand.Text)

// RabbitMQVirtualHost exists beside "/". Its name needs escaping in a URL.
const RabbitMQVirtualHost = "team/a"

// RabbitMQBroker is one RabbitMQ node.
type RabbitMQBroker struct {
	*Broker
	// MQTT is the same node's MQTT listener. Only NewRabbitMQ4 starts one.
	MQTT *Broker

	installation rabbitMQInstallation
}

// rabbitMQInstallation is where one version's programs are.
type rabbitMQInstallation struct{ scripts, erlang string }

func systemRabbitMQ(t T) rabbitMQInstallation {
	t.Helper()
	return rabbitMQInstallation{scripts: filepath.Dir(Program(t, "rabbitmq-server")), erlang: filepath.Dir(Program(t, "epmd"))}
}

func condaRabbitMQ(t T) rabbitMQInstallation {
	t.Helper()
	lib := filepath.Join(embedded.CacheDir(), "conda", "rabbitmq-server", "lib")
	if _, err := os.Stat(lib); err != nil {
		t.Fatalf("RabbitMQ 4 is not installed: run scripts/install.sh test")
	}
	return rabbitMQInstallation{scripts: filepath.Join(lib, "rabbitmq", "sbin"), erlang: filepath.Join(lib, "erlang", "bin")}
}

var sharedRabbitMQ, sharedRabbitMQ4 shared[RabbitMQBroker]

// RabbitMQ returns the shared RabbitMQ of the system's version.
func RabbitMQ(t T) *RabbitMQBroker {
	t.Helper()
	return useBroker(t, &sharedRabbitMQ, NewRabbitMQ)
}

// RabbitMQ4 returns the shared RabbitMQ 4.
func RabbitMQ4(t T) *RabbitMQBroker {
	t.Helper()
	return useBroker(t, &sharedRabbitMQ4, NewRabbitMQ4)
}

// NewRabbitMQ starts the system's RabbitMQ, which takes seconds, and adds lines to its rabbitmq.conf.
func NewRabbitMQ(t T, lines ...string) *RabbitMQBroker {
	t.Helper()
	installation := systemRabbitMQ(t)
	b, command := installation.node(t, "rabbit", installation.startPortMapper(t), "", lines...)
	b.Process = Run(t, command)
	return b
}

// NewRabbitMQ4 is NewRabbitMQ for RabbitMQ 4, with its MQTT plugin, which
// sends a client 1,000 messages ahead in place of 10.
func NewRabbitMQ4(t T, lines ...string) *RabbitMQBroker {
	t.Helper()
	installation, mqtt := condaRabbitMQ(t), newBroker(t, "mqtt", FreePort(t), "mqtts", FreePort(t))
	listeners := []string{"mqtt.listeners.tcp.1 = " + mqtt.Addr, "mqtt.listeners.ssl.1 = " + mqtt.TLSAddr, "mqtt.prefetch = 1000"}
	b, command := installation.node(t, "rabbit", installation.startPortMapper(t), "rabbitmq_mqtt", append(listeners, lines...)...)
	b.Process = Run(t, command)
	b.MQTT, mqtt.Process = mqtt, b.Process
	return b
}

// startPortMapper starts epmd and returns its port. Left to itself, Erlang
// would start it as a daemon, which outlives the test.
func (i rabbitMQInstallation) startPortMapper(t T) int {
	t.Helper()
	port := FreePort(t)
	Run(t, Command{
		Path: filepath.Join(i.erlang, "epmd"), Args: []string{"-d", "-d", "-address", "127.0.0.1", "-port", fmt.Sprint(port)},
		Ready: "entering the main select() loop", RetryOn: "already a epmd running",
	})
	return port
}

// node writes a node's files, and returns the command that starts it.
func (i rabbitMQInstallation) node(t T, name string, portMapper int, plugin string, lines ...string) (*RabbitMQBroker, Command) {
	t.Helper()
	b := &RabbitMQBroker{Broker: newBroker(t, "amqp", FreePort(t), "amqps", FreePort(t)), installation: i}
	dir := Dir(t, "rabbitmq")
	writeFile(t, dir, ".erlang.cookie", erlangCookie())
	definitions := writeFile(t, dir, "definitions.json", fmt.Sprintf(`{
  "users": [{"name": %[1]q, "password": %[2]q, "tags": "administrator"}],
  "vhosts": [{"name": "/"}, {"name": %[3]q}],
  "permissions": [
    {"user": %[1]q, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
    {"user": %[1]q, "vhost": %[3]q, "configure": ".*", "write": ".*", "read": ".*"}
  ]
}`, Username, Password, RabbitMQVirtualHost))
	config := writeFile(t, dir, "rabbitmq.conf", fmt.Sprintf(`
listeners.tcp.1 = %s
listeners.ssl.1 = %s
ssl_options.cacertfile = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
load_definitions = %s
distribution.listener.interface = 127.0.0.1
%s
`, b.Addr, b.TLSAddr, b.TLS.CA.File, b.TLS.ServerCert.File, b.TLS.ServerKey.File, definitions, strings.Join(lines, "\n")))

	const noBusyWait = "+sbwt none +sbwtdcpu none +sbwtdio none"
	return b, Command{Path: filepath.Join(i.scripts, "rabbitmq-server"), Dir: dir, Ready: "Server startup complete", Env: []string{
		"HOME=" + dir,
		"PATH=" + i.erlang + ":" + os.Getenv("PATH"),
		"LANG=C.UTF-8",
		fmt.Sprint("ERL_EPMD_PORT=", portMapper),
		fmt.Sprint("RABBITMQ_DIST_PORT=", FreePort(t)),
		"RABBITMQ_NODENAME=" + name + "@localhost",
		"RABBITMQ_CONFIG_FILE=" + config,
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(dir, "none"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(dir, "none.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + writeFile(t, dir, "plugins", "["+plugin+"]."),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE=" + dir,
		"RABBITMQ_LOGS=-",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + noBusyWait,
		"RABBITMQ_CTL_ERL_ARGS=" + noBusyWait,
	}}
}

// Control runs rabbitmqctl, which takes about a second, and returns what it prints.
func (b *RabbitMQBroker) Control(t T, args ...string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(b.installation.scripts, "rabbitmqctl"), args...)
	cmd.Env = append(os.Environ(), b.command.Env...)
	return run(t, cmd)
}
