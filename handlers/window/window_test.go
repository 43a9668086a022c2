package window

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/internal/setting"
	"subfleet/message"
)

func TestARedrivenLetterIsCountedThoughItsRowIDEqualsItsOffset(t *testing.T) {
	h := handler{config: &Config{Size: setting.Duration(time.Minute)}}
	for redriven, want := range map[bool]int64{false: 7, true: -1} {
		letter := message.Message{ID: "orders/0/7", Time: time.Now(), Receipt: message.Receipt{Offset: 7}}
		_, record, _ := h.place(&message.Decoded{Message: letter, Redriven: redriven})
		assert.Equal(t, want, record.offset)
	}
}
