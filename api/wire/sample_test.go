package wire_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/api/wire"
)

func FuzzASampleIsShownAsItCanBeGivenAgain(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"body": ""}`, `{"body": null, "key": ""}`, `{"body": {"n": 1.10}, "key": 7}`, `{"bodyBase64": "/w==", "topicBase64": "/g=="}`,
		`{"headers": {"a": null, "b": ""}}`, `{"headers": [{"nameBase64": "/w=="}, {"name": "a", "value": "b"}]}`, `{"offset": 0, "publishedAt": "2026-01-31T08:00:00Z"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, written []byte) {
		sample, err := wire.ParseSample(written)
		if err != nil {
			return
		}
		given := sample.Message()
		shown, err := json.Marshal(wire.NewSample(&given, len(given.Body)))
		require.NoError(t, err)
		sample, err = wire.ParseSample(shown)
		require.NoError(t, err)
		again := sample.Message()
		require.True(t, given.Time.Equal(again.Time))
		again.Time = given.Time
		require.Equal(t, given, again)
	})
}
