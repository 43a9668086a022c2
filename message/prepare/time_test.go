package prepare

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/message"
	"subfleet/message/expression"
)

func TestAnAbsurdTimeIsDropped(t *testing.T) {
	for millis, kept := range map[int64]bool{
		1701011212000: true, 1: false, 1701011212: false, -1: false, 1701011212000000: false, math.MaxInt64: false,
	} {
		msg := message.Decoded{Message: message.Message{Time: time.UnixMilli(millis)}}
		_, err := new(Steps).Apply(t.Context(), &msg, new(expression.Input))
		require.NoError(t, err)
		assert.Equal(t, kept, !msg.Time.IsZero(), millis)
	}
}
