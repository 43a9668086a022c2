package mqtt

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"subfleet/drivers"
)

const (
	bufferSize = 16 << 10
	// writeTimeout bounds a write, and the wait for the broker to hang up.
	writeTimeout = 30 * time.Second
)

// clientIDTaken is only a hint, since MQTT does not say who the other client is.
const clientIDTaken = "another client takes the client id; if that is another fleet, give one of them a --fleet-name"

// link is one connection to the broker, after its CONNACK. One goroutine reads
// from it, and any may send.
type link struct {
	connectReply
	address string
	conn    net.Conn
	reader  *bufio.Reader

	writeMu sync.Mutex
	writer  *bufio.Writer

	pings     atomic.Int64
	stopPings func()
	running   sync.WaitGroup
}

// randomClientID is a client id of the 23 letters and digits that every broker takes.
func randomClientID() string { return "subfleet" + strings.ToLower(rand.Text()[:15]) }

func (c *Connection) connect(ctx context.Context, env drivers.Env, version version, clientID string, clean bool) (*link, error) {
	endpoints, err := c.Endpoints(schemes)
	if err != nil {
		return nil, err
	}
	link, err := drivers.ConnectAny(ctx, endpoints, func(ctx context.Context, endpoint drivers.Endpoint) (*link, error) {
		conn, err := dial(ctx, env, endpoint)
		if err != nil {
			return nil, err
		}
		link := &link{address: endpoint.Address, conn: conn}
		link.reader = bufio.NewReaderSize(watchedReader{link}, bufferSize)
		link.writer = bufio.NewWriterSize(watchedWriter{conn}, bufferSize)
		stop := context.AfterFunc(ctx, link.cut)
		err = link.handshake(version, connectRequest{
			clientID: clientID, clean: clean, keepAlive: c.KeepAlive.Std(),
			username: endpoint.Username, password: string(endpoint.Password),
		})
		if !stop() {
			err = fmt.Errorf("waiting for the broker's answer: %w", ctx.Err())
		}
		if err != nil {
			link.cut()
		}
		return link, err
	})
	if err != nil {
		return nil, drivers.Errorf(codeConnect, "%w", err)
	}
	pings, stop := context.WithCancel(context.Background())
	link.stopPings = stop
	link.running.Go(func() {
		defer drivers.Recover(env.Log, func(error) { link.cut() })
		link.ping(pings)
	})
	return link, nil
}

func (l *link) handshake(version version, request connectRequest) error {
	if err := l.send(func(w *bufio.Writer) error { return version.writeConnect(w, request) }); err != nil {
		return err
	}
	// Until it has a keep-alive, the link waits as long as the caller does.
	header, err := l.reader.Peek(1)
	if err != nil {
		return fmt.Errorf("the broker hung up without an answer; check the port, TLS and the credentials: %w", err)
	}
	if header[0] != packets.CONNACK<<4 {
		return errors.New("the answer is not MQTT; check the URL's scheme and port")
	}
	answer, err := readPacket(l.reader)
	if err != nil {
		return err
	}
	l.connectReply, err = version.readConnack(answer, request)
	l.keepAlive = cmp.Or(l.keepAlive, request.keepAlive)
	return err
}

// ping never waits for the answer, which under back-pressure lies unread behind
// messages. It keeps the broker content, and gives watchedReader something to hear.
func (l *link) ping(ctx context.Context) {
	ticker := time.NewTicker(l.keepAlive / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if l.send(l.writePing) != nil {
				return
			}
		}
	}
}

func (l *link) writePing(w *bufio.Writer) error {
	l.pings.Add(1)
	return writeBare(w, packets.PINGREQ)
}

// watchedReader times only the waits for the broker, not the pauses between reads.
type watchedReader struct{ *link }

func (r watchedReader) Read(into []byte) (int, error) {
	if r.keepAlive > 0 {
		_ = r.conn.SetReadDeadline(time.Now().Add(r.keepAlive * 3 / 2))
	}
	return r.conn.Read(into)
}

type watchedWriter struct{ net.Conn }

func (w watchedWriter) Write(data []byte) (int, error) {
	_ = w.SetWriteDeadline(time.Now().Add(writeTimeout))
	return w.Conn.Write(data)
}

// send writes packets in one go. A failure ends the link, so its reader hears of it.
func (l *link) send(write func(*bufio.Writer) error) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	err := write(l.writer)
	if err == nil {
		err = l.writer.Flush()
	}
	if err != nil {
		l.cut()
	}
	return err
}

// next returns the broker's next packet. The end of the link is an error.
func (l *link) next() (packet, error) {
	p, err := readPacket(l.reader)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the broker was silent for %s", l.keepAlive*3/2)
	case errors.Is(err, io.EOF):
		err = errors.New("the broker hung up, as it does when it stops or when " + clientIDTaken)
	case err == nil && p.kind() == packets.DISCONNECT && bytes.HasPrefix(p.body, []byte{packets.DisconnectSessionTakenOver}):
		err = errors.New("the broker disconnected, as it does when " + clientIDTaken)
	case err == nil && p.kind() == packets.DISCONNECT:
		err = fmt.Errorf("the broker disconnected: %s", reason(append(p.body, 0)[0]))
	}
	return p, err
}

func (l *link) lost(err error) error {
	return drivers.Errorf(codeLost, "lost the connection to %s: %w", l.address, err)
}

func (l *link) cut() { _ = l.conn.Close() }

// close frees the link at once.
func (l *link) close() {
	l.stopPings()
	l.cut()
	l.running.Wait()
}

// leave disconnects, and waits for the broker to hang up, which shows that it has
// read all that was sent. Closing over unread messages would reset the connection,
// and could lose acknowledgements. readerDone waits until nobody else reads.
func (l *link) leave(ctx context.Context, readerDone func()) error {
	defer l.close()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, l.cut)()
	l.stopPings()
	err := l.send(func(w *bufio.Writer) error { return writeBare(w, packets.DISCONNECT) })
	readerDone()
	_, _ = l.reader.WriteTo(io.Discard)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return drivers.Errorf(codeDisconnect, "disconnecting from %s: %w", l.address, err)
	}
	return nil
}
