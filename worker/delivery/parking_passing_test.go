package delivery

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/handlers"
	"subfleet/message"
)

// failNowAndThen fails every twentieth message once, and some of those twice.
func failNowAndThen(m *message.Decoded) handlers.Result {
	time.Sleep(time.Millisecond)
	if n := m.Position.Offset; n%20 == 0 && m.Attempt == 1 || n%300 == 200 && m.Attempt == 2 {
		return failed
	}
	return done
}

func TestFailuresThatPassAreNotParkedEvenInAFullWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).withParking()
		w.window, w.enforcesWindow, w.answer = 100, true, failNowAndThen
		w.publish(2000, 37)
		defer w.start(`{}`).crash()
		time.Sleep(time.Minute)
		assert.Equal(t, 2000, w.acked())
		assert.Zero(t, w.parked.everParked)
	})
}

func TestAKeyThatKeepsFailingIsParkedBesideFailuresThatPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).withParking()
		w.window, w.enforcesWindow = 100, true
		w.answer = func(m *message.Decoded) handlers.Result {
			if m.Position.Offset == 101 {
				return failed
			}
			return failNowAndThen(m)
		}
		w.publish(2000, 37)
		defer w.start(`{}`).crash()
		time.Sleep(passingParkAfter + 2*sweepInterval)
		assert.NotZero(t, w.inParking())
	})
}
