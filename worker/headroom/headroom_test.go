package headroom

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const mib = 1 << 20

func TestHeadroomFollowsTheRateWithinItsBounds(t *testing.T) {
	// In MiB; allocated and received in one second.
	for name, c := range map[string]struct{ allocated, received, kept, scanned, headroom float64 }{
		"a small idle worker":                  {1, 0, 8, 6, 4},
		"many idle subscribers":                {1, 0, 200, 150, 50},
		"many that are starting":               {100, 1, 200, 150, 60},
		"a busy subscriber":                    {200, 100, 10, 6, 19.2},
		"a very busy one":                      {4000, 2000, 10, 6, 32},
		"many subscribers, some of them busy":  {50, 25, 200, 150, 150},
		"a large heap never more than doubles": {4000, 2000, 200, 200, 200},
		"a heap full of payloads":              {4000, 2000, 100, 10, 32},
	} {
		now := time.Now()
		p := newPacer(now)
		p.observe(heap{allocated: c.allocated * mib, received: c.received * mib, kept: c.kept * mib, scanned: c.scanned * mib}, now.Add(time.Second))
		assert.InEpsilon(t, c.headroom, c.kept*float64(p.percent)/100, 0.02, name)
	}
}

func TestAHeapThatFillsUpLowersThePercentageAtTheNextLook(t *testing.T) {
	now := time.Now()
	p := newPacer(now)
	now = now.Add(time.Second)
	assert.True(t, p.observe(heap{allocated: 1000 * mib, kept: 8 * mib, scanned: 8 * mib}, now))
	assert.Equal(t, 400, p.percent)
	assert.False(t, p.observe(heap{allocated: 1001 * mib, kept: 9 * mib, scanned: 8 * mib}, now), "a small change stops the world for nothing")
	assert.LessOrEqual(t, p.untilNextLook(), 10*time.Millisecond)
	assert.True(t, p.observe(heap{allocated: 1010 * mib, kept: 32 * mib, scanned: 8 * mib}, now.Add(p.untilNextLook())))
	assert.Equal(t, 100, p.percent)
}
