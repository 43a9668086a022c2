package natsconn

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// silences are the steps of giving a server of a cluster up: after the first it is
// pinged, and the last lets a process that was itself paused read what has come.
// The library's own pings would take a backlog ahead of the answer for silence.
var silences = [...]time.Duration{500 * time.Millisecond, 1500 * time.Millisecond, 100 * time.Millisecond}

// socket hands the library a connection that is already open.
type socket struct {
	net.Conn
	// ping is set while a silent server is to be given up.
	ping atomic.Pointer[func()]
}

func (s *socket) Dial(string, string) (net.Conn, error) { return s, nil }

// giveUpWhenSilent is for a server whose cluster can take its place.
func (s *socket) giveUpWhenSilent(ping func()) {
	s.ping.Store(&ping)
	_ = s.SetReadDeadline(time.Now().Add(silences[0]))
}

func (s *socket) Read(p []byte) (n int, err error) {
	for step, silence := range silences {
		if s.ping.Load() != nil {
			// If this fails, so does the read.
			_ = s.SetReadDeadline(time.Now().Add(silence))
		}
		n, err = s.Conn.Read(p)
		ping := s.ping.Load()
		if ping == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if step == 0 {
			// It may wait for a write that is stuck, until the connection ends.
			go (*ping)()
		}
	}
	// That write holds the lock which the library needs in order to close.
	_ = s.Close()
	return n, err
}

// Write ends the connection after an error, where the library would go on from
// the middle of a message.
func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err != nil {
		_ = s.Close()
	}
	return n, err
}
