package destinations_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/destinations"
	"subfleet/internal/egress"
)

// Check does no I/O, so none of these addresses is contacted.
func TestCheck(t *testing.T) {
	const guarded, denied, unlisted = "link-local or cloud metadata", "denied", "not among the allowed"
	for _, c := range []struct{ allow, deny, host, ip, want string }{
		{"", "", "localhost", "127.0.0.1", ""},
		{"", "", "db", "10.1.2.3", ""},
		{"", "", "innocent.example", "169.254.169.254", guarded},
		{"", "", "h", "::ffff:169.254.0.1", guarded},
		{"", "", "h", "64:ff9b::a9fe:1", guarded},
		{"", "", "h", "fe80::1%eth0", guarded},
		{"", "", "h", "fd00:ec2::254", guarded},
		{"", "", "h", "100.100.100.200", guarded},
		{"0.0.0.0/0 *", "", "h", "169.254.1.1", guarded},
		{"169.254.1.1", "", "h", "169.254.1.1", ""},
		{"10.0.0.0/8", "", "h", "10.9.9.9", ""},
		{"10.0.0.0/8", "", "h", "192.0.2.1", unlisted},
		{"*.example.com", "", "A.b.Example.com.", "192.0.2.1", ""},
		{"*.example.com", "", "badexample.com", "192.0.2.1", unlisted},
		{"*.example.com", "10.0.0.0/8", "a.example.com", "10.0.0.1", denied},
		{"10.0.0.0/8", "db.*", "db.internal", "10.0.0.1", denied},
		{"", "127.0.0.0/8", "h", "0.0.0.0", denied},
		{"", "::1", "h", "::", denied},
		{"", "::ffff:10.0.0.0/104", "h", "10.0.0.1", denied},
	} {
		rules, err := destinations.New(strings.Fields(c.allow), strings.Fields(c.deny))
		require.NoError(t, err)
		if err := rules.Check(c.host, netip.MustParseAddr(c.ip)); c.want == "" {
			assert.NoError(t, err, "%+v", c)
		} else {
			assert.ErrorContains(t, err, c.want, "%+v", c)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, rule := range []string{"", "10.0.0.0/33", "http://example.com", "example.com:80", "10.0.*.*", "10.0.0"} {
		_, err := destinations.New(nil, []string{rule})
		assert.ErrorContains(t, err, "is not an IP address", rule)
	}
}

func TestDialChecksTheResolvedAddress(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	address := strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1)

	open, err := destinations.New(nil, nil)
	require.NoError(t, err)
	conn, err := open.Dial(t.Context(), "tcp", address)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	conn, err = open.Dial(egress.CheckOnly(t.Context()), "tcp", address)
	require.NoError(t, err)
	assert.Nil(t, conn)
	_, err = open.Dial(t.Context(), "unix", t.TempDir()+"/socket")
	assert.ErrorContains(t, err, "not a TCP host")

	closed, err := destinations.New(nil, []string{"127.0.0.0/8", "::1"})
	require.NoError(t, err)
	_, err = closed.Dial(t.Context(), "tcp", address)
	assert.ErrorContains(t, err, "denied destination")
	_, err = closed.Dial(egress.CheckOnly(t.Context()), "tcp", address)
	assert.ErrorContains(t, err, "denied destination")
}
