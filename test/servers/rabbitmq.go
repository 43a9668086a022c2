package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// RabbitMQVirtualHost exists beside "/". Its name needs escaping in a URL.
const RabbitMQVirtualHost = "team/a"

// RabbitMQBroker is one RabbitMQ node with no plugins.
type RabbitMQBroker struct{ *Broker }

var sharedRabbitMQ shared[RabbitMQBroker]

// RabbitMQ returns the shared RabbitMQ.
func RabbitMQ(t T) *RabbitMQBroker {
	t.Helper()
	return useBroker(t, &sharedRabbitMQ, NewRabbitMQ)
}

// NewRabbitMQ starts a RabbitMQ, which takes seconds, and adds lines to its rabbitmq.conf.
func NewRabbitMQ(t T, lines ...string) *RabbitMQBroker {
	t.Helper()
	b := &RabbitMQBroker{newBroker(t, "amqp", FreePort(t), "amqps", FreePort(t))}
	dir := Dir(t, "rabbitmq")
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

	// Left to itself Erlang starts its port mapper as a daemon, which would outlive the test.
	epmd, epmdPort := Program(t, "epmd"), FreePort(t)
	Run(t, Command{Path: epmd, Args: []string{"-address", "127.0.0.1", "-port", fmt.Sprint(epmdPort)}})
	AwaitPort(t, loopback(epmdPort))

	const noBusyWait = "+sbwt none +sbwtdcpu none +sbwtdio none"
	b.Process = Run(t, Command{Path: Program(t, "rabbitmq-server"), Dir: dir, Ready: "Server startup complete", Env: []string{
		"HOME=" + dir,
		"PATH=" + filepath.Dir(epmd) + ":" + os.Getenv("PATH"),
		"LANG=C.UTF-8",
		fmt.Sprint("ERL_EPMD_PORT=", epmdPort),
		fmt.Sprint("RABBITMQ_DIST_PORT=", FreePort(t)),
		"RABBITMQ_NODENAME=rabbit@localhost",
		"RABBITMQ_CONFIG_FILE=" + config,
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(dir, "none"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(dir, "none.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + writeFile(t, dir, "plugins", "[]."),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE=" + dir,
		"RABBITMQ_LOGS=-",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + noBusyWait,
		"RABBITMQ_CTL_ERL_ARGS=" + noBusyWait,
	}})
	return b
}

// Control runs rabbitmqctl, which takes about a second, and returns what it prints.
func (b *RabbitMQBroker) Control(t T, args ...string) string {
	t.Helper()
	cmd := exec.Command(Program(t, "rabbitmqctl"), args...)
	cmd.Env = append(os.Environ(), b.command.Env...)
	return run(t, cmd)
}
