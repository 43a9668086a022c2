package httphandler

import (
	"syscall"
	"time"
)

// gatherPatience is how long replies that are shorter or slower than expected
// can lie unread.
const gatherPatience = 2 * time.Millisecond

// gathering has the kernel wake us once for all the replies of a pipeline.
// Servers write each by itself, and a wake-up and a read for each would be a
// third of the cost of a message.
type gathering struct {
	// received and expected count the bytes of the present exchange.
	received, expected int
	// shortestReply is the least that this server has sent for a request.
	shortestReply int
	// lowWater is the socket's SO_RCVLOWAT, or 0 for the default of 1.
	lowWater int
}

// expect is called before the replies to that many requests are read.
func (s *socket) expect(replies int) {
	s.received, s.expected = 0, 0
	if replies == 1 || s.shortestReply == 0 {
		return
	}
	s.expected = min(replies*s.shortestReply, maxReplyHead)
	s.read.armed = time.Now().Add(gatherPatience)
	_ = s.SetReadDeadline(s.read.armed)
}

// gathered is called after that many replies, and nothing else, have been read.
func (s *socket) gathered(replies int) {
	if each := s.received / replies; s.shortestReply == 0 || each < s.shortestReply {
		s.shortestReply = each
	}
}

// setLowWater costs no system call while pipelines and replies keep their sizes.
func (s *socket) setLowWater() {
	wanted := max(0, s.expected-s.received)
	if wanted == s.lowWater {
		return
	}
	s.lowWater = wanted
	// Without the option, replies are merely read one by one.
	if s.raw != nil {
		_ = s.raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, max(1, wanted))
		})
	}
}
