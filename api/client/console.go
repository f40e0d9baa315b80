package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/coder/websocket"

	"github.com/hostd-project/hostd/api"
)

// Console attaches to a host's serial console until ctx or the console ends.
// The end of keys does not end it. A read of keys can outlast the call. While
// the machine is silent, screen gets an empty write now and then.
func (h Hosts) Console(ctx context.Context, name string, keys io.Reader, screen io.Writer) error {
	return h.client.console(ctx, h.at(h.plural, name, "console"), keys, screen)
}

// Console copies the output of the serial console of a claim's host, until ctx or the claim ends.
func (c Claims) Console(ctx context.Context, name string, screen io.Writer) error {
	return c.client.console(ctx, c.at(c.plural, name, "console"), http.NoBody, screen)
}

// ConsoleLog returns what a host's console last showed. The host's spec must have RecordConsole.
func (h Hosts) ConsoleLog(ctx context.Context, name string) (api.ConsoleLog, error) {
	return call[api.ConsoleLog](ctx, h.client, h.at(h.plural, name, "console-log"))
}

// ConsoleLog returns what the console of a claim's host last showed while the claim held it.
func (c Claims) ConsoleLog(ctx context.Context, name string) (api.ConsoleLog, error) {
	return call[api.ConsoleLog](ctx, c.client, c.at(c.plural, name, "console-log"))
}

func (c *Client) console(ctx context.Context, r request, keys io.Reader, screen io.Writer) error {
	conn, err := c.dial(ctx, r)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	keyboard := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	conn.SetReadLimit(maxProblemBytes) // after NetConn, which removes the limit
	go func() { _, _ = io.Copy(keyboard, keys) }()
	for {
		// The daemon sends an empty message now and then.
		limited, cancel := context.WithTimeout(ctx, watchSilence)
		kind, data, err := conn.Read(limited)
		cancel()
		switch {
		case websocket.CloseStatus(err) == websocket.StatusNormalClosure:
			return nil
		case err != nil:
			return c.explain(ctx, err)
		case kind == websocket.MessageText:
			var problem api.Problem
			if err := json.Unmarshal(data, &problem); err != nil {
				return c.unreadable(err)
			}
			return api.Errorf(problem.Code, "%s", problem.Detail)
		}
		if _, err := screen.Write(data); err != nil {
			return api.AsError(err)
		}
	}
}

func (c *Client) dial(ctx context.Context, r request) (*websocket.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	req, err := c.newRequest(limited, r)
	if err != nil {
		return nil, err
	}
	conn, resp, err := websocket.Dial(limited, req.URL.String(), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: req.Header}) //nolint:bodyclose // Dial does
	switch {
	case err == nil:
		return conn, nil
	case resp != nil && resp.StatusCode != http.StatusSwitchingProtocols:
		return nil, c.problem(resp)
	}
	return nil, c.explain(ctx, err)
}
