package machine

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// handshakeRecord is the first byte of a TLS connection, and of no HTTP request.
const handshakeRecord = 0x16

// EitherListener accepts both plain and TLS connections, so that a BMC that
// takes only HTTPS needs no second port, firewall rule or advertised address.
type EitherListener struct {
	net.Listener
	TLS *tls.Config
}

// Accept does not wait for the client, whose first byte is read under the HTTP server's deadline.
func (l EitherListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return eitherConn{conn, sync.OnceValue(func() net.Conn {
		plain := peekedConn{conn, bufio.NewReaderSize(conn, 16)}
		if first, err := plain.reader.Peek(1); err == nil && first[0] == handshakeRecord {
			return tls.Server(plain, l.TLS)
		}
		return plain
	})}, nil
}

type eitherConn struct {
	net.Conn
	chosen func() net.Conn
}

func (c eitherConn) Read(p []byte) (int, error)  { return c.chosen().Read(p) }
func (c eitherConn) Write(p []byte) (int, error) { return c.chosen().Write(p) }

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
