package natsconn

import (
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSilentServerIsGivenUpAndASlowOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		s, into := &socket{Conn: client}, make([]byte, 1)
		answerAfter := func(delay time.Duration) {
			time.Sleep(delay)
			_, _ = server.Write([]byte{1})
		}
		go answerAfter(time.Hour)
		_, err := s.Read(into)
		require.NoError(t, err, "a server without peers is waited for")

		s.giveUpWhenSilent(func() { answerAfter(time.Second) })
		for range 3 {
			_, err = s.Read(into)
			require.NoError(t, err)
		}

		s.giveUpWhenSilent(func() {})
		began := time.Now()
		_, err = s.Read(into)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, 2100*time.Millisecond, time.Since(began))
	})
}
