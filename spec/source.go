package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"subfleet/internal/setting"
)

// Where the brokers' settings say what a subscriber reads, and under which name.
var (
	// sharedNames are the settings of subscribeTopic by which a broker divides
	// messages among consumers. Left out, such a name follows from the subscriber's id.
	sharedNames = []string{"group", "queue.name", "queueGroup", "durable", "clientId"}
	// topicLists are those of subscribeTopic that list what a group reads.
	topicLists = []string{"topics", "streams", "subjects"}
	// nameScopes are those of brokerConfig within which a name counts.
	nameScopes = []string{
		"brokerConnection.virtualHost", "brokerConnection.database", "brokerConnection.clusterId",
		"subscribeTopic.stream", "subscribeTopic.channel",
	}
)

// Source is a group, queue or durable that a subscriber names. Two subscribers
// with one source each get only part of its messages.
type Source struct {
	Subscriber string
	// Setting is the one of sharedNames that holds Name.
	Setting, Name string

	// scope is the kind of broker, and the part of it within which Name counts.
	scope   string
	servers []server
	// Without topics or a pattern, the name alone says what is read.
	topicList string
	topics    []string
	pattern   *regexp.Regexp
	// work is what is done with the messages.
	work string
}

// server has an empty port if its URL leaves that to the broker's default.
type server struct{ host, port string }

// SourceOf reads a subscriber's deduced config. It returns nil if that names no source.
// With blind keys, nothing about the source depends on the path of a URL.
func SourceOf(subscriber string, deducedConfig json.RawMessage, keys *Keyring) (*Source, error) {
	// Most configs name none, and need not be parsed to see that.
	if !slices.ContainsFunc(sharedNames, func(path string) bool { return bytes.Contains(deducedConfig, []byte(`"`+section(path)+`"`)) }) {
		return nil, nil
	}
	config, err := readStored(deducedConfig)
	config = keys.comparison().view(config, configOutline())
	topic := objectAt(config, "brokerConfig.subscribeTopic")
	named := slices.IndexFunc(sharedNames, func(path string) bool { return textAt(topic, path) != "" })
	if named < 0 {
		return nil, err
	}
	s := &Source{Subscriber: subscriber, Setting: sharedNames[named], Name: textAt(topic, sharedNames[named])}
	s.work = string(encode([]any{config["handler"], config["adeliaPgm"], valueAt(config, "delivery.filter")}))
	if s.readAddress(config); hasMaskedPath(s.scope) {
		return nil, err
	}
	// A durable or a session is one position, whatever each of its users asks for.
	if s.Setting == "durable" || s.Setting == "clientId" {
		return s, nil
	}
	for _, list := range topicLists {
		items, _ := topic[list].([]any)
		for _, item := range items {
			s.topicList, s.topics = list, append(s.topics, fmt.Sprint(item))
		}
	}
	if pattern := textAt(topic, "topicPattern"); pattern != "" {
		s.pattern, err = regexp.Compile("^(?:" + pattern + ")$")
	}
	return s, err
}

func (s *Source) readAddress(config object) {
	factory, _ := FindFactory(textAt(config, "factory.id"))
	// The versions of MQTT reach the same sessions and groups.
	s.scope = strings.TrimRight(factory.ID, "0123456789")
	urls, _ := valueAt(config, "brokerConfig.brokerConnection.urls").([]any)
	if len(urls) == 0 {
		s.servers = []server{{host: "localhost"}}
	}
	var inURL string
	for _, value := range urls {
		found, _ := parseSecret(value)
		address, err := url.Parse(cmp.Or(found.text, found.maskedURL))
		if err != nil || found.file != "" {
			s.servers = append(s.servers, server{host: string(encode(value))})
			continue
		}
		host := strings.ToLower(address.Hostname())
		if host == "127.0.0.1" || host == "::1" {
			host = "localhost"
		}
		s.servers, inURL = append(s.servers, server{host, address.Port()}), address.Path
	}
	var given []string
	for _, path := range nameScopes {
		if value := valueAt(config, "brokerConfig."+path); value != nil {
			given = append(given, fmt.Sprint(value))
		}
	}
	// A URL's path stands for the virtual host or the database, whose defaults are / and 0.
	if part := strings.Trim(cmp.Or(strings.Join(given, "/"), inURL), "/"); part != "0" && part != "" {
		s.scope += "/" + part
	}
}

// Searches returns JSON objects. The subscribeTopic of whoever may share the source
// contains one of amongAll, or has a topicPattern and contains amongPatterns.
func (s *Source) Searches() (amongAll []string, amongPatterns string) {
	amongPatterns = string(encode(nested(s.Setting, s.Name)))
	for _, topic := range s.topics {
		wanted := nested(s.Setting, s.Name)
		wanted[s.topicList] = []any{topic}
		amongAll = append(amongAll, string(encode(wanted)))
	}
	if len(amongAll) == 0 {
		amongAll = []string{amongPatterns}
	}
	return amongAll, amongPatterns
}

// HasPattern reports whether it reads the topics that match a pattern.
func (s *Source) HasPattern() bool { return s.pattern != nil }

// CompetesWith reports whether the two divide messages that each should handle in
// its own way. Two that do the same work are as good as replicas.
func (s *Source) CompetesWith(other *Source) bool {
	return s.Subscriber != other.Subscriber && NamespaceOf(s.Subscriber) == NamespaceOf(other.Subscriber) &&
		s.Setting == other.Setting && s.Name == other.Name && s.scope == other.scope &&
		s.work != other.work && slices.ContainsFunc(s.servers, other.connectsTo) && s.overlaps(other)
}

func (s *Source) connectsTo(to server) bool {
	return slices.ContainsFunc(s.servers, func(own server) bool {
		return own.host == to.host && (own.port == to.port || own.port == "" || to.port == "")
	})
}

func (s *Source) overlaps(other *Source) bool {
	if len(s.topics)+len(other.topics) == 0 {
		return fmt.Sprint(s.pattern) == fmt.Sprint(other.pattern)
	}
	return slices.ContainsFunc(s.topics, other.reads) || s.pattern != nil && slices.ContainsFunc(other.topics, s.reads)
}

func (s *Source) reads(topic string) bool {
	return slices.Contains(s.topics, topic) || s.pattern != nil && s.pattern.MatchString(topic)
}

// Warning says what follows from competing with others, which is a list of ids.
func (s *Source) Warning(others string) string {
	return fmt.Sprintf("it shares subscribeTopic.%s %q with %s, whose handler or filter differs, so each gets only part of the messages; give each its own",
		s.Setting, setting.Shorten(s.Name), others)
}
