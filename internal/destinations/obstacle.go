package destinations

import (
	"net/netip"
	"slices"
)

// HasAddresses reports whether any rule is an address or a range.
func (r *Rules) HasAddresses() bool { return len(r.allow.networks)+len(r.deny.networks) > 0 }

// Obstacle names the flag by which a worker's rules refuse every address of host,
// and is empty if they let one pass. Without addresses, a name is refused only
// if it would be whatever it resolved to.
func (r *Rules) Obstacle(host string, addresses []netip.Addr) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		addresses = []netip.Addr{ip}
	}
	host = canonicalName(host)
	for _, pattern := range r.deny.names {
		if (&list{names: []string{pattern}}).hasName(host) {
			return "refused by --deny-destination " + pattern
		}
	}
	if slices.ContainsFunc(addresses, func(ip netip.Addr) bool { return r.Check(host, ip) == nil }) ||
		len(addresses) == 0 && (len(r.allow.networks) > 0 || r.Check(host, netip.Addr{}) == nil) {
		return ""
	}
	for _, network := range r.deny.networks {
		if slices.ContainsFunc(addresses, func(ip netip.Addr) bool { return network.Contains(reached(ip)) }) {
			return "refused by --deny-destination " + network.String()
		}
	}
	return "in no --allow-destination"
}
