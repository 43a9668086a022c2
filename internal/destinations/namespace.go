package destinations

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"subfleet/internal/egress"
)

// OfNamespace reads a namespace's rules. They also refuse loopback addresses,
// unless a rule is localhost or lies within their range.
func OfNamespace(namespace string, allow []string) (*Rules, error) {
	rules := &Rules{namespace: namespace}
	return rules, rules.allow.add(allow)
}

func (l *list) namesLoopback(ip netip.Addr) bool {
	bits := 128
	if ip.Is4() {
		bits = 8
	}
	return l.hasAddress(ip, bits) || slices.Contains(l.names, "localhost")
}

// CheckHost refuses a host that Check would refuse whatever it resolves to.
func (r *Rules) CheckHost(host string) error {
	ip, err := netip.ParseAddr(host)
	switch {
	case canonicalName(host) == "localhost" && r.Check(host, netip.IPv6Loopback()) != nil:
		return r.Check(host, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	case err != nil && len(r.allow.networks) > 0:
		return nil
	}
	return r.Check(host, ip)
}

type narrowerKey struct{}

// Narrow makes the Dial of other Rules keep to these as well.
func (r *Rules) Narrow(dial egress.Dial) egress.Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return dial(context.WithValue(ctx, narrowerKey{}, r), network, address)
	}
}

func (r *Rules) checkNarrowed(ctx context.Context, host string, ip netip.Addr) error {
	if narrower, narrowed := ctx.Value(narrowerKey{}).(*Rules); narrowed {
		if err := narrower.Check(host, ip); err != nil {
			return err
		}
	}
	return r.Check(host, ip)
}
