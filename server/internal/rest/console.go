package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/deadline"
	"github.com/hostd-project/hostd/server/internal/problem"
)

func (a *restAPI) addConsole(r route, allowed access.Roles, find func(provisioner.Call, api.Ref) (provisioner.Console, error)) {
	r.roles, r.status = allowed, http.StatusSwitchingProtocols
	addStream(a, r, huma.Response{
		Description: "A WebSocket. Binary messages are the console's bytes, both ways. A text message is the problem that ends it.",
	}, func(_ context.Context, in *plainInput) (http.HandlerFunc, error) {
		console, err := find(in.Request.call("", ""), in.Request.ref)
		return func(w http.ResponseWriter, r *http.Request) { serveConsole(w, r, console) }, err
	})
}

func (a *restAPI) addConsoleLog(r route, allowed access.Roles, read func(provisioner.Call, api.Ref) (api.ConsoleLog, error)) {
	r.roles = allowed
	add(a, r, func(_ context.Context, in *plainInput) (api.ConsoleLog, error) {
		return read(in.Request.call("", ""), in.Request.ref)
	})
}

func serveConsole(w http.ResponseWriter, r *http.Request, console provisioner.Console) {
	if r.Header.Get("Upgrade") == "" {
		problem.Write(w, api.Errorf(api.CodeInvalid, "a console is a WebSocket"))
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has sent the error to the client
	}
	defer func() { _ = conn.Close(websocket.StatusNormalClosure, "") }()
	who := access.CallerOf(r.Context())
	ctx, stop := context.WithCancelCause(r.Context())
	defer stop(nil)
	// The WebSocket stays open after ctx ends, so that the client can be told why the console has ended.
	link := &consoleLink{conn: conn, keys: websocket.NetConn(context.WithoutCancel(ctx), conn, websocket.MessageBinary), who: who, stop: stop}
	go link.keepAlive(ctx)

	if err := console(ctx, link, link); err != nil {
		message, _ := json.Marshal(api.AsError(who.RedactError(err)).Problem())
		_ = link.send(websocket.MessageText, message)
	}
}

// consoleLink is the client's end of a console. Whatever goes wrong with it ends the console.
type consoleLink struct {
	conn *websocket.Conn
	keys io.Reader
	who  access.Caller
	stop context.CancelCauseFunc
}

// check ends the console if err is not nil, or if the caller's token is no longer valid.
func (l *consoleLink) check(err error) error {
	if err = cmp.Or(err, l.who.Valid()); err != nil {
		l.stop(err)
	}
	return err
}

func (l *consoleLink) Read(p []byte) (int, error) {
	n, err := l.keys.Read(p)
	if err = l.check(err); err != nil {
		return 0, err
	}
	return n, nil
}

func (l *consoleLink) Write(p []byte) (int, error) {
	if err := l.check(nil); err != nil {
		return 0, err
	}
	return len(p), l.check(l.send(websocket.MessageBinary, p))
}

func (l *consoleLink) send(kind websocket.MessageType, p []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline.Stall)
	defer cancel()
	return l.conn.Write(ctx, kind, p)
}

// keepAlive sends empty messages, so that a client that has vanished is noticed and the console is freed.
func (l *consoleLink) keepAlive(ctx context.Context) {
	for backoff.Sleep(ctx, keepAlive) == nil {
		_, _ = l.Write(nil)
	}
}
