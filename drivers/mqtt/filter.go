package mqtt

import (
	"errors"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const sharePrefix = "$share/"

var errTooLong = errors.New("is longer than the 65,535 bytes that MQTT allows")

func isShared(filter string) bool { return strings.HasPrefix(filter, sharePrefix) }

// splitFilter parts "$share/group/" from what topics are matched against.
func splitFilter(filter string) (share, plain string) {
	if !isShared(filter) {
		return "", filter
	}
	_, plain, _ = strings.Cut(filter[len(sharePrefix):], "/")
	return filter[:len(filter)-len(plain)], plain
}

// checkText refuses the strings for which a broker may drop the connection.
func checkText(text string) error {
	switch {
	case len(text) > math.MaxUint16:
		return errTooLong
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8, which MQTT requires")
	case strings.ContainsFunc(text, unprintable):
		return errors.New("holds a control character, which MQTT does not allow")
	}
	return nil
}

func unprintable(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

func checkTopic(topic string) error {
	if topic == "" || strings.ContainsAny(topic, "+#") {
		return errors.New("must not be empty, or hold + or #")
	}
	return checkText(topic)
}

func checkFilter(filter string) error {
	share, plain := splitFilter(filter)
	if share != "" && (plain == "" || share == sharePrefix+"/" || strings.ContainsAny(share, "+#")) {
		return errors.New("a shared subscription is written $share/GROUP/FILTER")
	}
	if plain == "" {
		return errors.New("is empty")
	}
	levels := strings.Split(plain, "/")
	for i, level := range levels {
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && i < len(levels)-1 {
			return errors.New("+ must be a whole level, and # the whole last level")
		}
	}
	return checkText(filter)
}

// matches lets a leading wildcard match a topic that starts with $. Brokers
// should not, but a message must not be dropped because one does.
func matches(filter, topic string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, topicRest, topicGoesOn := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !topicGoesOn:
			return !filterGoesOn || filterRest == "#"
		case !filterGoesOn:
			return false
		}
		filter, topic = filterRest, topicRest
	}
}

// filterSet is the filters of a subscription, ready for matching.
type filterSet struct {
	literal   map[string]bool
	wildcards []string
}

// asRabbitMQSends turns dots into slashes, as RabbitMQ does in the topics that it delivers.
func asRabbitMQSends(text string) string { return strings.ReplaceAll(text, ".", "/") }

// newFilterSet also matches the topics that a filter brings from RabbitMQ.
func newFilterSet(filters []string) filterSet {
	set := filterSet{literal: map[string]bool{}}
	for _, filter := range filters {
		_, plain := splitFilter(filter)
		for _, form := range slices.Compact([]string{plain, asRabbitMQSends(plain)}) {
			if strings.ContainsAny(form, "+#") {
				set.wildcards = append(set.wildcards, form)
			} else {
				set.literal[form] = true
			}
		}
	}
	return set
}

func (s filterSet) matches(topic string) bool {
	return slices.ContainsFunc(s.wildcards, func(filter string) bool { return matches(filter, topic) }) || s.literal[topic]
}
