package traffic

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLedgerNoticesLossAndDisorder(t *testing.T) {
	for name, scenario := range map[string]struct {
		numbers []int
		want    string
	}{
		"all, with a repeat": {[]int{0, 1, 0, 2}, ""},
		"one lost":           {[]int{0, 2}, "1 messages are missing, and 0 came out of key order"},
		"two swapped":        {[]int{0, 2, 1}, "0 messages are missing, and 1 came out of key order"},
	} {
		t.Run(name, func(t *testing.T) {
			ledger := NewLedger(t, 1)
			ledger.sent, ledger.confirmed = 3, 3
			for _, n := range scenario.numbers {
				response, err := http.Post(ledger.URL, "application/json", strings.NewReader(fmt.Sprintf(`{"key":0,"n":%d}`, n)))
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
			}
			if _, err := ledger.Check(0); scenario.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, scenario.want)
			}
		})
	}
}
