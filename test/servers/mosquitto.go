package servers

import (
	"fmt"
	"os/exec"
	"strings"
)

// MosquittoBroker is an MQTT 3.1.1 and 5 broker. It saves its sessions when it is stopped, not when it is killed.
type MosquittoBroker struct {
	*Broker
	// WebSocketURL needs the password, and WebSocketTLSURL the client certificate too.
	WebSocketURL, WebSocketTLSURL string
}

var sharedMosquitto shared[MosquittoBroker]

// Mosquitto returns the shared Mosquitto.
func Mosquitto(t T) *MosquittoBroker {
	t.Helper()
	return useBroker(t, &sharedMosquitto, NewMosquitto)
}

// NewMosquitto starts a Mosquitto whose queues have no limit, and adds lines to its configuration file.
func NewMosquitto(t T, lines ...string) *MosquittoBroker {
	t.Helper()
	port, tlsPort, wsPort, wssPort := FreePort(t), FreePort(t), FreePort(t), FreePort(t)
	b := &MosquittoBroker{
		Broker:          newBroker(t, "mqtt", port, "mqtts", tlsPort),
		WebSocketURL:    "ws://" + loopback(wsPort) + "/mqtt",
		WebSocketTLSURL: "wss://" + loopback(wssPort) + "/mqtt",
	}
	dir := Dir(t, "mosquitto")
	passwords := writeFile(t, dir, "passwords", "")
	run(t, exec.Command(Program(t, "mosquitto_passwd"), "-b", passwords, Username, Password))
	tls := fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate true",
		b.TLS.CA.File, b.TLS.ServerCert.File, b.TLS.ServerKey.File)
	// "user root" keeps it from changing to a user who cannot read these files; others ignore it.
	config := writeFile(t, dir, "mosquitto.conf", fmt.Sprintf(`
user root
password_file %[1]s
persistence true
persistence_location %[2]s/
max_queued_messages 0
set_tcp_nodelay true
%[3]s

listener %[5]d 127.0.0.1

listener %[6]d 127.0.0.1
%[4]s

listener %[7]d 127.0.0.1
protocol websockets
socket_domain ipv4

listener %[8]d 127.0.0.1
protocol websockets
socket_domain ipv4
%[4]s
`, passwords, dir, strings.Join(lines, "\n"), tls, port, tlsPort, wsPort, wssPort))
	b.Process = Run(t, Command{Path: Program(t, "mosquitto"), Args: []string{"-c", config}, Dir: dir, Ready: " running"})
	return b
}
