package setting

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type versionedRule struct {
	Text string `json:"text"`
	Flag bool   `json:"flag" since:"3"`
}

func (r *versionedRule) Since() int {
	if r.Text == "new" {
		return 4
	}
	return 0
}

func TestVersionRisesOnlyForWhatIsUsed(t *testing.T) {
	type settings struct {
		Size   int                      `json:"size" default:"5" since:"2"`
		Format string                   `json:"format" since:"2:c,d"`
		Rule   *versionedRule           `json:"rule"`
		List   []versionedRule          `json:"list"`
		Named  map[string]versionedRule `json:"named"`
	}
	for document, want := range map[string]int{
		`{}`: 1, `{"size": null, "format": "a", "rule": {"text": "old"}, "named": {"a": null}}`: 1,
		`{"size": 5}`: 2, `{"format": "d"}`: 2,
		`{"rule": {"flag": false}}`: 3, `{"list": [{}, {"flag": true}]}`: 3,
		`{"rule": {"text": "new"}}`: 4, `{"named": {"a": {"text": "new"}}}`: 4,
	} {
		var value any
		var decoded settings
		require.NoError(t, json.Unmarshal([]byte(document), &value))
		require.NoError(t, Decode([]byte(document), &decoded))
		assert.Equal(t, want, VersionOf(value, &decoded), document)
	}
}
