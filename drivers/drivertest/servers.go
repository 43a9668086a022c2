package drivertest

import (
	"subfleet/test/servers"
)

// Connection is the brokerConnection for a server of package servers. Those
// demand a client certificate of every TLS client.
func Connection(server *servers.Broker, need Need) Object {
	connection := Object{"urls": []string{server.URL}, "username": server.Username, "password": server.Password}
	if need == TLS || need == MutualTLS {
		connection["urls"] = []string{server.TLSURL}
		connection["tls"] = server.TLS.ClientSettings()
	}
	return connection
}
