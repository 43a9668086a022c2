package mqtt

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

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

// Unsubscribing from a filter that does not match could end a wanted subscription.
func TestGuessesAreExactlyTheMatchingFilters(t *testing.T) {
	path := func(t *rapid.T, most int, levels ...string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(levels), 1, most).Draw(t, "levels"), "/")
	}
	rapid.Check(t, func(t *rapid.T) {
		topic, filter := path(t, 20, "a", "b", ""), path(t, 4, "a", "+", "+", "#", "")
		guesses := filtersMatching(topic)
		for _, guess := range guesses {
			require.True(t, matches(guess, topic), guess)
		}
		if checkFilter(filter) == nil {
			require.Equal(t, matches(filter, topic), slices.Contains(guesses, filter))
		}
	})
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
