package servers

import (
	"net/url"
	"path/filepath"
)

// Every broker knows this user. The password has each character that a URL, a
// configuration file or a shell treats specially.
const (
	Username = "subfleet"
	Password = `p#a@s:s/w%o$r"d\x`
)

// Broker is what all brokers have in common. Stop, Start and Restart keep the
// ports and the data; use them only on a broker that a New function returned.
type Broker struct {
	*Process
	// URL needs Username and Password, and does not hold them.
	URL string
	// TLSURL also needs the client certificate of TLS.
	TLSURL string
	// Addr and TLSAddr are the same as host:port.
	Addr, TLSAddr      string
	Username, Password string
	TLS                *Certificates

	// routes is set for a broker that tells its clients where to connect.
	routes chan route
}

// route is a listener that advertises the address of a proxy in place of its own.
type route struct{ proxy, listener string }

func newBroker(t T, scheme string, port int, tlsScheme string, tlsPort int) *Broker {
	t.Helper()
	return &Broker{
		URL: scheme + "://" + loopback(port), Addr: loopback(port),
		TLSURL: tlsScheme + "://" + loopback(tlsPort), TLSAddr: loopback(tlsPort),
		Username: Username, Password: Password, TLS: TLS(t),
	}
}

// URLWithCredentials is URL with the user and the password in it.
func (b *Broker) URLWithCredentials() string {
	address, _ := url.Parse(b.URL)
	address.User = url.UserPassword(b.Username, b.Password)
	return address.String()
}

// Proxy starts a proxy whose URL stands in for the broker's. It is safe on a
// shared broker. Kafka allows four at once; a fifth waits for a test to end.
func (b *Broker) Proxy(t T) *Proxy {
	t.Helper()
	if b.routes == nil {
		return NewProxy(t, b.URL)
	}
	route := <-b.routes
	t.Cleanup(func() { b.routes <- route })
	return newProxy(t, route.proxy, route.listener, b.URL)
}

// useBroker returns a shared broker, and shows what it logs during this test if the test fails.
func useBroker[B any, P interface {
	*B
	process() *Process
}](t T, s *shared[B], start func(T, ...string) *B) *B {
	t.Helper()
	broker := s.get(t, func(t T) *B { return start(t) })
	p := P(broker).process()
	showLogOnFailure(t, filepath.Base(p.command.Path), p.log)
	return broker
}

func (b *Broker) process() *Process { return b.Process }
