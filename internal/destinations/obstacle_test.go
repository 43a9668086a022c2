package destinations

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestObstacleNamesTheRuleAndLeavesDoubtToTheDial(t *testing.T) {
	const unlisted = "in no --allow-destination"
	for _, c := range []struct{ allow, deny, host, addresses, obstacle string }{
		{"", "*.corp", "DB.corp.", "", "refused by --deny-destination *.corp"},
		{"", "10.0.0.0/8", "10.1.2.3", "", "refused by --deny-destination 10.0.0.0/8"},
		{"", "10.0.0.0/8", "db.corp", "10.1.2.3", "refused by --deny-destination 10.0.0.0/8"},
		{"", "10.0.0.0/8", "db.corp", "10.1.2.3 192.0.2.1", ""},
		{"", "10.0.0.0/8", "db.corp", "", ""},
		{"*.corp", "", "db.corp", "", ""},
		{"*.corp", "", "db.example", "", unlisted},
		{"10.0.0.0/8", "", "db.corp", "", ""},
		{"10.0.0.0/8", "", "db.corp", "192.0.2.1", unlisted},
	} {
		rules, err := New(strings.Fields(c.allow), strings.Fields(c.deny))
		require.NoError(t, err)
		var addresses []netip.Addr
		for _, address := range strings.Fields(c.addresses) {
			addresses = append(addresses, netip.MustParseAddr(address))
		}
		assert.Equal(t, c.obstacle, rules.Obstacle(c.host, addresses), "%+v", c)
	}
}

func TestNamesRemembersWhatItWaitedFor(t *testing.T) {
	var names Names
	defer names.Wait()
	names.Await(t.Context(), []string{"localhost"})
	addresses := names.Known("localhost")
	require.NotEmpty(t, addresses)
	assert.True(t, addresses[0].IsLoopback())
}
