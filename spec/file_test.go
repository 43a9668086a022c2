package spec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func entries(t require.TestingT, text string) (documents []string) {
	file, err := ParseFile([]byte(text))
	require.NoError(t, err, text)
	require.Empty(t, file.Problems, text)
	for _, entry := range file.Configurations {
		documents = append(documents, string(entry.Value.JSON()))
	}
	for _, entry := range file.Subscribers {
		documents = append(documents, string(entry.Value.JSON()))
	}
	return documents
}

const cleanFile = `configurations:
  - id: broker
    factory: {id: nats}
subscribers:
  - id: café
    replicas: 1
    config:
      $ref: [/configurations/broker]
      delivery:
        timeout: 5s
        filter: |
          key == "😀"
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	inUTF16 := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + cleanFile)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, text := range map[string]string{
		"BOM":       "\uFEFF" + cleanFile,
		"CRLF":      strings.ReplaceAll(cleanFile, "\n", "\r\n"),
		"UTF-16 LE": inUTF16(binary.LittleEndian),
		"UTF-16 BE": inUTF16(binary.BigEndian),
		"documents": "---\n# nothing\n---\n" + strings.Replace(cleanFile, "subscribers:", "---\nsubscribers:", 1) + "...\n",
		"maps":      strings.NewReplacer("- id: broker", "broker:", "- id: café", "café:").Replace(cleanFile),
		"anchors": "x-a: &a {timeout: 5s, filter: other}\nslow: &b {timeout: 9s}\n" +
			strings.Replace(cleanFile, "timeout: 5s", "<<: [*a, *b]", 1),
		"JSON": "{\n\t\"configurations\":[{\"id\":\"broker\",\"factory\":{\"id\":\"nats\"}}],\n\t\"subscribers\": [{\"id\":\"caf\\u00e9\",\"replicas\":1," +
			`"config":{"$ref":["\/configurations\/broker"],"delivery":{"timeout":"5s","filter":"key == \"\ud83d\ude00\"\n"}}}]}`,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, entries(t, cleanFile), entries(t, text)) })
	}
}

func TestScalarsAreReadAsTheirSettingAsks(t *testing.T) {
	assert.JSONEq(t, `{"id":"007","brokerConnection":{"password":"0123","username":"true","token":{"secret":"1.10"}},
		"subscribeTopic":{"topics":["no","1e3","2026-01-31"],"autoAck":false,"consumerPrefetchCount":1000,"startFrom":"2026-01-31T08:00:00Z","group":null},
		"delivery":{"rateLimit":0.5,"maxMessageBytes":1024}}`, entries(t, `
configurations:
  007:
    brokerConnection: {password: 0123, username: true, token: {secret: 1.10}}
    subscribeTopic: {topics: [no, 1e3, 2026-01-31], autoAck: no, consumerPrefetchCount: 1_000, startFrom: 2026-01-31T08:00:00Z, group: ~}
    delivery: {rateLimit: .5, maxMessageBytes: 1024}
`)[0])
}

func TestFileProblemsComeAtOnceWithLines(t *testing.T) {
	file, err := ParseFile([]byte(`subscriber: []
configurations:
  - id: a
    brokerConnection:
      password: #MARKER
      token: !MARKER x
    delivery: {concurrency: 010}
    name: q
    name: r
  - id: a
  - factory: {id: nats}
  - just text
subscribers:
  s:
    config:
      factory: {id: nats}
      subscribeTopic:
        subjects:
          - fine
          - [nested]
`))
	require.NoError(t, err)
	_, problems := file.Subscribers[0].Value.Accept(AcceptOptions{})
	var found []string
	for _, p := range append(file.Problems, file.Subscribers[0].Locate(problems)...) {
		found = append(found, fmt.Sprint(p.Line, " ", p.Path))
		assert.NotContains(t, p.Cause, "MARKER")
	}
	assert.ElementsMatch(t, []string{
		"1 subscriber", "5 configurations[a].brokerConnection.password", "6 configurations[a].brokerConnection.token",
		"7 configurations[a].delivery.concurrency", "9 configurations[a].name", "10 configurations[a].id", "11 configurations[2].id",
		"12 configurations[3]", "20 subscribers[s].config.subscribeTopic.subjects[1]", "15 subscribers[s].config.handler",
	}, found)
}

func TestUnreadableFiles(t *testing.T) {
	aliases, merges := "x-0: &a0 [x, x]\n", "x-0: &a0 {}\n"
	for i := range 25 {
		aliases += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	for _, c := range []struct{ text, want string }{
		{"", "no configurations or subscribers section"},
		{"subscribers:\n\t- id: a\n", "indent with spaces"},
		{"subscribers:\u00A0\n  - id: a\n", "no-break space"},
		{"subscribers:  - id: a    config:      factory: {id: bus}", "--data-binary"},
		{"subscribers: [\n{]", "line 2: malformed YAML"},
		{"subscribers: [\xff]", "malformed YAML"},
		{"subscribers: [{password: *MARKER}]", "text that begins with * needs quotes"},
		{aliases + "subscribers: [{config: *a25}]", "aliases"},
		{merges + "subscribers: [*a25]", "aliases"},
		{"subscribers: [&a {config: *a}]", "alias"},
		{"subscribers: [&a {<<: *a}]", "itself"},
		{strings.Repeat("[", 100_000), "depth"},
		{strings.Repeat("a,", maxFileValues+1), "keys and values"},
		{strings.Repeat(" ", MaxFileBytes+1), "the limit is 32MiB"},
	} {
		_, err := ParseFile([]byte(c.text))
		if assert.ErrorContains(t, err, c.want) {
			assert.NotContains(t, err.Error(), "MARKER")
		}
	}
}

func TestARequestBodyIsNotAFile(t *testing.T) {
	file, err := ParseFile([]byte(`{"id": "a", "startOnCreation": true, "config": {}}`))
	require.NoError(t, err)
	require.Len(t, file.Problems, 1)
	assert.Contains(t, file.Problems[0].Cause, "list it under subscribers")
}

func TestExportIsReadable(t *testing.T) {
	text, err := Export{Subscribers: []ExportedSubscriber{{Document: json.RawMessage(`{"config":{"handler":{"sql":{"statement":"insert\n  into t\n"}},
		"brokerConfig":{"subscribeTopic":{"topics":["no","t"]},"brokerConnection":{"urls":["kafka://h:9092"]}},"$ref":["/configurations/c"]},"id":"s"}`)}}}.YAML()
	require.NoError(t, err)
	assert.Equal(t, `configurations: []
subscribers:
  - id: s
    startOnCreation: false
    config:
      $ref:
        - /configurations/c
      brokerConfig:
        brokerConnection:
          urls:
            - kafka://h:9092
        subscribeTopic:
          topics:
            - "no"
            - t
      handler:
        sql:
          statement: |
            insert
              into t
`, string(text))
}

func FuzzFile(f *testing.F) {
	f.Add(cleanFile)
	f.Add("x-a: &a {b: [1, 0x2, ~]}\nconfigurations: {c: {<<: *a, decoder: {schema: *a}}}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ParseFile([]byte(text))
		if err != nil || len(file.Problems) > 0 {
			return
		}
		for _, entry := range file.Configurations {
			accepted, problems := entry.Value.Accept(nil, keyring(t, 1))
			if len(entry.Locate(problems)) == 0 {
				exported, err := Export{Configurations: []json.RawMessage{accepted.JSON()}}.YAML()
				require.NoError(t, err)
				require.Equal(t, []string{string(accepted.JSON())}, entries(t, string(exported)))
			}
		}
	})
}
