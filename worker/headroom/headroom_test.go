package headroom

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const mib = 1 << 20

func TestHeadroomFollowsTheRateWithinItsBounds(t *testing.T) {
	for name, c := range map[string]struct{ mibPerSecond, kept, scanned, headroom float64 }{
		"a small idle worker":                 {1, 8, 6, 4},
		"many idle subscribers":               {1, 200, 150, 50},
		"a busy subscriber":                   {400, 10, 6, 20},
		"a very busy one":                     {4000, 10, 6, 32},
		"many subscribers, some of them busy": {250, 200, 150, 150},
		"a large heap never more than twice":  {4000, 200, 150, 200},
	} {
		now := time.Now()
		p := newPacer(now)
		p.observe(heap{allocated: c.mibPerSecond * mib, kept: c.kept * mib, scanned: c.scanned * mib}, now.Add(time.Second))
		assert.InEpsilon(t, c.headroom, c.kept*float64(p.percent)/100, 0.02, name)
	}
}

func TestAHeapThatFillsUpLowersThePercentageAtTheNextLook(t *testing.T) {
	now := time.Now()
	p := newPacer(now)
	now = now.Add(time.Second)
	assert.True(t, p.observe(heap{allocated: 1000 * mib, kept: 8 * mib}, now))
	assert.Equal(t, 400, p.percent)
	assert.False(t, p.observe(heap{allocated: 1001 * mib, kept: 9 * mib}, now), "a small change stops the world for nothing")
	assert.LessOrEqual(t, p.pause(), 10*time.Millisecond)
	assert.True(t, p.observe(heap{allocated: 1010 * mib, kept: 40 * mib}, now.Add(p.pause())))
	assert.Equal(t, 100, p.percent)
}
