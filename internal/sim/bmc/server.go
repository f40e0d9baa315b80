package bmc

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// quiet drops the complaints about handshakes that clients rightly break off.
var quiet = log.New(io.Discard, "", 0)

func (b *BMC) serve(address string, handler http.Handler) error {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	b.listener = gate{tcp, b}
	if b.certificate != nil {
		b.listener = tls.NewListener(b.listener, &tls.Config{
			MinVersion:             tls.VersionTLS12,
			SessionTicketsDisabled: true, // a resumed session would hide a new certificate
			GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return b.Certificate(), nil },
		})
	}
	b.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			b.mu.Lock()
			b.counters.Requests++
			observe := b.observe
			b.mu.Unlock()
			if observe != nil {
				observe(r)
			}
			handler.ServeHTTP(w, r)
		}),
		ErrorLog:          quiet,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnState:         b.track,
	}
	b.serving.Go(func() { _ = b.server.Serve(b.listener) })
	return nil
}

// Observe has each Redfish request shown to f as it arrives.
func (b *BMC) Observe(f func(*http.Request)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.observe = f
}

// Addr returns the BMC's HOST:PORT.
func (b *BMC) Addr() string { return b.listener.Addr().String() }

// Close stops the BMC and cuts the machine's power.
func (b *BMC) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.end()
	_ = b.server.Close()
	b.serving.Wait()
	b.switching.Lock()
	defer b.switching.Unlock()
	return b.machine.PowerOff()
}

// gate resets every connection to a dead BMC. To close the port instead would
// let another program take it and answer in the BMC's place.
type gate struct {
	net.Listener
	bmc *BMC
}

func (g gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn = (&sharedConn{TCPConn: conn.(*net.TCPConn), bmc: g.bmc}); !g.bmc.Faults().Dead {
			return conn, nil
		}
		reset(conn)
	}
}

func (b *BMC) track(conn net.Conn, state http.ConnState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case state == http.StateClosed || state == http.StateHijacked:
		delete(b.conns, conn)
	case b.faults.Dead:
		reset(conn)
	case state == http.StateNew:
		b.conns[conn] = struct{}{}
	}
}

// cutConnections needs b.mu.
func (b *BMC) cutConnections() {
	for conn := range b.conns {
		reset(conn)
	}
}

func reset(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*sharedConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
