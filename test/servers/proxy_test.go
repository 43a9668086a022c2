package servers_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"subfleet/test/servers"
)

func TestProxyFaults(t *testing.T) {
	t.Parallel()
	proxy := servers.Redis(t).Proxy(t)
	ping := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, "PING\r\n")
		require.NoError(t, err)
		return conn
	}
	read := func(conn net.Conn, patience time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
		_, err := conn.Read(make([]byte, 1024))
		return err
	}

	proxy.Blackhole()
	conn := ping()
	require.ErrorIs(t, read(conn, 200*time.Millisecond), os.ErrDeadlineExceeded)
	proxy.Restore(t)
	require.NoError(t, read(conn, time.Minute))

	proxy.Cut()
	require.ErrorIs(t, read(conn, time.Minute), io.EOF)

	proxy.Refuse()
	_, err := net.Dial("tcp", proxy.Addr)
	require.ErrorContains(t, err, "refused")
	proxy.Restore(t)
	require.NoError(t, read(ping(), time.Minute))
}
