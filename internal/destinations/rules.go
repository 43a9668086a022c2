// Package destinations decides where subscribers may connect to.
package destinations

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"subfleet/internal/egress"
)

// guarded addresses give out a cloud machine's credentials, or may.
var guarded = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud
	netip.MustParsePrefix("192.0.0.192/32"),     // Oracle Cloud
}

// nat64 addresses reach the IPv4 address in their last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Rules are an operator's limits on destinations. A deny rule always wins. If
// there are allow rules, one must match. A guarded address needs an allow rule
// that lies within its range, so that 0.0.0.0/0 or a name does not open it.
type Rules struct {
	allow, deny list
	// namespace is empty for the rules of a whole worker.
	namespace string
}

type list struct {
	networks []netip.Prefix
	names    []string
}

var namePattern = regexp.MustCompile(`^[a-z0-9_*-]+(\.[a-z0-9_*-]+)*$`)

// New reads rules, each an IP address, a CIDR range, or a host name in which *
// stands for any text.
func New(allow, deny []string) (*Rules, error) {
	var rules Rules
	if err := errors.Join(rules.allow.add(allow), rules.deny.add(deny)); err != nil {
		return nil, err
	}
	return &rules, nil
}

func (l *list) add(rules []string) error {
	for _, rule := range rules {
		rule = canonicalName(strings.TrimSpace(rule))
		network, err := netip.ParsePrefix(rule)
		if ip, ipErr := netip.ParseAddr(rule); ipErr == nil {
			network, err = netip.PrefixFrom(ip, ip.BitLen()), nil
		}
		switch {
		case err == nil && network.Addr().Is4In6() && network.Bits() >= 96:
			l.networks = append(l.networks, netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96))
		case err == nil:
			l.networks = append(l.networks, network)
		case rule == "*" || namePattern.MatchString(rule) && strings.Trim(rule, "0123456789.*") != "":
			l.names = append(l.names, rule)
		default:
			return fmt.Errorf("the destination rule %q is not an IP address, a range such as 10.0.0.0/8, or a host name such as *.example.com", rule)
		}
	}
	return nil
}

func canonicalName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func (l *list) hasName(host string) bool {
	return slices.ContainsFunc(l.names, func(pattern string) bool {
		matched, _ := path.Match(pattern, host) // namePattern admits no bad pattern.
		return matched
	})
}

// hasAddress looks only at networks of at least minBits.
func (l *list) hasAddress(ip netip.Addr, minBits int) bool {
	return slices.ContainsFunc(l.networks, func(network netip.Prefix) bool {
		return network.Bits() >= minBits && network.Contains(ip)
	})
}

// Check says why host, which resolved to ip, is refused, or returns nil.
func (r *Rules) Check(host string, ip netip.Addr) error {
	host, ip = canonicalName(host), reached(ip)
	if r.deny.hasName(host) || r.deny.hasAddress(ip, 0) {
		return r.refusal(host, "it is a denied destination")
	}
	for _, network := range guarded {
		if network.Contains(ip) && !r.allow.hasAddress(ip, network.Bits()) {
			return r.refusal(host, ip.String()+" is a link-local or cloud metadata address")
		}
	}
	if r.namespace != "" && ip.IsLoopback() && !r.allow.namesLoopback(ip) {
		return r.refusal(host, "it is the worker's own loopback address")
	}
	if len(r.allow.names)+len(r.allow.networks) > 0 && !r.allow.hasName(host) && !r.allow.hasAddress(ip, 0) {
		return r.refusal(host, "it is not among the allowed destinations")
	}
	return nil
}

// reached returns the address that a connection to ip arrives at.
func reached(ip netip.Addr) netip.Addr {
	switch ip = ip.WithZone("").Unmap(); {
	case nat64.Contains(ip):
		return netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	case ip == netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	case ip == netip.IPv4Unspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return ip
}

func (r *Rules) refusal(host, why string) error {
	if r.namespace != "" {
		return fmt.Errorf("the namespace %s may not connect to %s: %s; see its allow.destinations", r.namespace, host, why)
	}
	return fmt.Errorf("this worker may not connect to %s: %s", host, why)
}

// Dial is a egress.Dial. It checks each address just before connecting to
// it, so a name cannot resolve to one address for the check and another after.
// Under egress.CheckOnly it checks and does not connect.
func (r *Rules) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil || !strings.HasPrefix(network, "tcp") {
		return nil, r.refusal(address, "it is not a TCP host and port")
	}
	if egress.IsCheckOnly(ctx) {
		return nil, r.checkProxied(ctx, host)
	}
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return r.refusal(address, "it names no host")
		}
		return r.checkNarrowed(ctx, host, target.Addr())
	}}
	return dialer.DialContext(ctx, network, address)
}

// checkProxied judges a host that a proxy will connect to. One that only the
// proxy can resolve is judged by its name.
func (r *Rules) checkProxied(ctx context.Context, host string) error {
	if ip, err := netip.ParseAddr(host); err == nil {
		return r.checkNarrowed(ctx, host, ip)
	}
	if numericHost.MatchString(canonicalName(host)) {
		return r.refusal(host, "an IPv4 address must be four decimal numbers")
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return r.checkNarrowed(ctx, host, netip.Addr{})
	}
	for _, ip := range ips {
		if err := r.checkNarrowed(ctx, host, ip); err != nil {
			return err
		}
	}
	return nil
}

// numericHost matches forms such as 0x7f.1, which a proxy may take as an address.
var numericHost = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
