package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/gorilla/websocket"

	"subfleet/drivers"
)

// dial opens the byte stream that packets travel on.
func dial(ctx context.Context, env drivers.Env, endpoint drivers.Endpoint) (net.Conn, error) {
	conn, err := endpoint.Dial(ctx, env)
	if err != nil || endpoint.Scheme != "ws" && endpoint.Scheme != "wss" {
		return conn, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	dialer := websocket.Dialer{
		NetDial:      func(_, _ string) (net.Conn, error) { return conn, nil },
		Subprotocols: []string{"mqtt"},
	}
	// The scheme is always ws, because conn has done any TLS.
	target := url.URL{Scheme: "ws", Host: endpoint.Address, Path: cmp.Or(endpoint.Path, "/mqtt")}
	socket, response, err := dialer.Dial(target.String(), nil)
	if response != nil {
		_ = response.Body.Close()
		if err != nil {
			err = fmt.Errorf("%w: HTTP status %d", err, response.StatusCode)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("opening a WebSocket at %s: %w", target.Path, err)
	}
	return &webSocket{Conn: conn, socket: socket}, nil
}

// webSocket joins WebSocket messages into a stream, since packets may span them.
type webSocket struct {
	net.Conn
	socket  *websocket.Conn
	message io.Reader
}

func (s *webSocket) Read(into []byte) (n int, err error) {
	for n == 0 && err == nil {
		if s.message == nil {
			if _, s.message, err = s.socket.NextReader(); err != nil {
				return 0, err
			}
		}
		if n, err = s.message.Read(into); errors.Is(err, io.EOF) {
			s.message, err = nil, nil
		}
	}
	return n, err
}

func (s *webSocket) Write(data []byte) (int, error) {
	if err := s.socket.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s *webSocket) SetWriteDeadline(deadline time.Time) error {
	return s.socket.SetWriteDeadline(deadline)
}
