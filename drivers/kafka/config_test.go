package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers/drivertest"
)

func TestBadSettingsNameTheirField(t *testing.T) {
	topics := object{"topics": []string{"t"}}
	for want, settings := range map[string][2]object{
		"subscribeTopic.topics: give either":              {nil, {"topics": []string{"t"}, "topicPattern": "t"}},
		"subscribeTopic.topics[1]":                        {nil, {"topics": []string{"t", "orders.*"}}},
		"subscribeTopic.topicPattern":                     {nil, {"topicPattern": "a)(b"}},
		"subscribeTopic.startFrom":                        {nil, {"topics": []string{"t"}, "startFrom": "yesterday"}},
		"brokerConnection.urls[0]":                        {{"urls": []string{"localhost:9092"}}, topics},
		"brokerConnection.urls: mixes":                    {{"urls": []string{"kafka://a", "kafkas://b"}}, topics},
		"brokerConnection.username: is required":          {{"saslMechanism": "SCRAM-SHA-512"}, topics},
		"brokerConnection.username: is required with a p": {{"password": "p"}, topics},
		"brokerConnection.oauth: is required":             {{"saslMechanism": "OAUTHBEARER"}, topics},
		"brokerConnection.oauth: has no use":              {{"saslMechanism": "PLAIN", "oauth": object{"token": "t"}}, topics},
		"brokerConnection.oauth.tokenUrl":                 {{"oauth": object{"tokenUrl": "ftp://h", "clientId": "c"}}, topics},
	} {
		err := drivertest.Decode(object{"brokerConnection": settings[0], "subscribeTopic": settings[1]}, Factory.NewConfig())
		assert.ErrorContains(t, err, want)
	}
}

func TestTraitsAndPositions(t *testing.T) {
	c := new(config)
	require.NoError(t, drivertest.Decode(object{"subscribeTopic": object{"topicPattern": "orders.*", "stopImmediate": true}}, c))
	assert.True(t, c.Traits().StopImmediate)
	require.NoError(t, c.CheckPosition("orders/0/15, orders.eu/3/0"))
	for _, bad := range []string{"", "15", "orders/0", "orders/0/-1", "orders/0/1/2", "orders/0/1,orders/0/2", "payments/0/1"} {
		assert.Error(t, c.CheckPosition(bad), bad)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add("orders/0/15, a.b/2147483647/9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		if offsets, err := parsePosition(text); err == nil {
			again, err := parsePosition(formatPosition(offsets.Sorted()))
			require.NoError(t, err)
			assert.Equal(t, offsets, again)
		}
	})
}
