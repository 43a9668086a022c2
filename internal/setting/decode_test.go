package setting_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/internal/setting"
)

type login struct {
	Password setting.Secret `json:"password"`
}

type window struct {
	Low  int `json:"low" default:"1"`
	High int `json:"high" default:"9"`
}

func (w *window) Check() (problems setting.Problems) {
	if w.Low > w.High {
		problems.Add("low", "is above high")
	}
	return problems
}

type sample struct {
	login
	Name    string                    `json:"name" required:"true"`
	Modes   []string                  `json:"modes" default:"a,b" enum:"a,b,c"`
	Offset  int64                     `json:"offset"`
	QoS     uint8                     `json:"qos" default:"1" max:"2"`
	Durable bool                      `json:"durable" default:"true"`
	Rate    float64                   `json:"rate" min:"0"`
	Wait    setting.Duration          `json:"wait" default:"30s" min:"1ms"`
	Size    setting.ByteSize          `json:"size" default:"1MiB" max:"2MiB"`
	Window  window                    `json:"window"`
	Spare   *window                   `json:"spare"`
	Headers map[string]setting.Secret `json:"headers"`
	Extra   json.RawMessage           `json:"extra"`
}

func TestDecodeFillsDefaultsAndIgnoresNull(t *testing.T) {
	var got sample
	require.NoError(t, setting.Decode([]byte(`{"name":"n","qos":null,"spare":null,"other":null}`), &got))
	assert.Equal(t, sample{
		Name: "n", Modes: []string{"a", "b"}, QoS: 1, Durable: true,
		Wait: setting.Duration(30 * time.Second), Size: 1 << 20, Window: window{1, 9},
	}, got)
}

func TestDecodeKeepsValuesExact(t *testing.T) {
	var got sample
	require.NoError(t, setting.Decode([]byte(`{"name":"n","password":"p","offset":9007199254740993,"qos":0.0,"durable":false,
		"size":512,"spare":{"low":2},"headers":{"A":"b"},"extra":{"n":9007199254740993},"modes":[]}`), &got))
	assert.Equal(t, sample{
		login: login{"p"}, Name: "n", Modes: []string{}, Offset: 9007199254740993, Wait: setting.Duration(30 * time.Second),
		Size: 512, Window: window{1, 9}, Spare: &window{2, 9}, Headers: map[string]setting.Secret{"A": "b"},
		Extra: json.RawMessage(`{"n":9007199254740993}`),
	}, got)
}

func TestDecodeReportsEveryProblem(t *testing.T) {
	err := setting.Decode([]byte(`{"pasword":"p","modes":["a","x",null],"offset":1.5,"qos":3,"durable":"no","rate":-1,
		"wait":30,"size":"3MiB","window":{"low":10},"spare":[],"headers":{"A":1234}}`), &sample{})
	assert.Equal(t, setting.Problems{
		{Path: "pasword", Cause: `unknown field; did you mean "password"?`, Code: setting.MisspelledField},
		{Path: "name", Cause: "is required"},
		{Path: "modes[1]", Cause: `must be one of a, b, c, not "x"`},
		{Path: "modes[2]", Cause: "must be text, not null"},
		{Path: "offset", Cause: "must be a whole number, written in digits"},
		{Path: "qos", Cause: "must be at most 2"},
		{Path: "durable", Cause: "must be true or false, not text"},
		{Path: "rate", Cause: "must be at least 0"},
		{Path: "wait", Cause: "must be a duration with a unit, such as 200ms, 30s or 1h30m"},
		{Path: "size", Cause: "must be at most 2MiB"},
		{Path: "window.low", Cause: "is above high"},
		{Path: "spare", Cause: "must be an object, not a list"},
		{Path: "headers.A", Cause: "must be text, not a number"},
	}, err)
	assert.Error(t, setting.Decode([]byte(`{"name":"n"} x`), &sample{}))
}

func TestFragmentMayBeIncomplete(t *testing.T) {
	fragment := map[string]any{"window": map[string]any{"low": json.Number("10")}}
	assert.Empty(t, setting.CheckFragment(fragment, &sample{}))
	fragment["qos"] = json.Number("300")
	assert.EqualError(t, setting.CheckFragment(fragment, &sample{}), "qos: must be between 0 and 255")
}

func TestTextForms(t *testing.T) {
	for _, text := range []string{"200ms", "1m", "1m30s", "24h", "1h10m", "0s"} {
		var duration setting.Duration
		require.NoError(t, duration.UnmarshalText([]byte(text)))
		assert.Equal(t, text, duration.String())
	}
	var size setting.ByteSize
	for _, text := range []string{"0", "17B", "512KiB", "16MiB", "3kB"} {
		require.NoError(t, size.UnmarshalText([]byte(text)))
		assert.Equal(t, text, size.String())
	}
	for _, text := range []string{"", "-1", "1.5MiB", "9999999999999GiB", "1M"} {
		assert.Error(t, size.UnmarshalText([]byte(text)), text)
	}
}

func TestPrintingHidesCredentials(t *testing.T) {
	for written, shown := range map[setting.URL]string{
		"amqp://h:5672/vhost":              "amqp://h:5672/vhost",
		"amqp://app:p%40ss@h/v":            "amqp://app:********@h/v",
		"amqp://app:p@ss@h/v":              "amqp://app:********@h/v",
		"amqp://app:pa/s?s@h/v":            "amqp://app:********@h/v",
		"redis://:pass@h":                  "redis://:********@h",
		"nats://token@h":                   "nats://********@h",
		"https://token:@h":                 "https://********:@h",
		"app:pass@h:4222":                  "app:********@h:4222",
		"https://h/a@b?to=c@d":             "https://h/a@b?to=c@d",
		"https://h/?api_key=k&a=1&sig=s%3": "https://h/?api_key=********&a=1&sig=********",
	} {
		assert.Equal(t, shown, written.String())
	}
	secrets := struct {
		S setting.Secret
		U setting.URL
	}{"hunter2", "nats://hunter2@h"}
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %q", secrets, secrets, secrets, secrets), "hunter2")
}

func TestANameCutShortSuggestsTheWhole(t *testing.T) {
	assert.Equal(t, `unknown factory; did you mean "redis-streams"?`, setting.Unknown("factory", "redis", []string{"nats", "redis-streams"}))
}
