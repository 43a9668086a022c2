package mqtt

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/drivers/drivertest"
)

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		filter, topic string
		want          bool
	}{
		{"a/#", "a", true}, {"a/#", "a/b/c", true}, {"a/#", "ab", false},
		{"a/+", "a", false}, {"a/+", "a/", true}, {"a/+", "a/b/c", false},
		{"+/+", "/a", true}, {"+", "/a", false}, {"a/+/#", "a", false}, {"a/b", "a/B", false},
	} {
		assert.Equal(t, c.want, matches(c.filter, c.topic), "%s on %s", c.filter, c.topic)
	}
}

func TestBadSettingsNameTheirField(t *testing.T) {
	inBothVersions(t, func(t *testing.T, h drivertest.Harness) {
		refused := func(want string, topic object) {
			assert.ErrorContains(t, drivertest.Decode(object{"subscribeTopic": topic}, h.Factory.NewConfig()), "subscribeTopic."+want)
		}
		for _, filter := range []string{"", "a/#/b", "a+", "$share/g", "$share//a", "$share/+/a", "a\x00"} {
			refused("topics[1]", object{"topics": []string{"fine", filter}})
		}
		refused("topics", object{})
		refused("topics[0]", object{"topics": []string{"$share/g/a"}, "shared": true})
		refused("group", object{"topics": []string{"a"}, "group": "g"})
		refused("group", object{"topics": []string{"a"}, "group": "g/h", "shared": true})
		refused("qos", object{"topics": []string{"a"}, "qos": 3})
		assert.ErrorContains(t, drivertest.Decode(object{"urls": []string{"amqp://h"}}, h.Factory.NewTarget()), "urls[0]")
	})
}
