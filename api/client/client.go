package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/hostd-project/hostd/api"
)

// DefaultServer is the socket of a daemon with the usual data directory.
const DefaultServer = "unix:///var/lib/hostd/hostd.sock"

const (
	maxReplyBytes   = 64 << 20
	maxProblemBytes = 1 << 20
)

// Config says where the daemon is and how to trust it.
type Config struct {
	// Server is unix://PATH or https://HOST[:PORT]. The default is DefaultServer.
	// Commas separate several daemons of one site: one that cannot be connected to is passed over.
	Server string
	// Token is sent as a bearer token. The Unix socket needs none.
	Token api.Secret
	// CACert holds PEM certificates to check the daemon's against, in place of the system's.
	CACert string
	// Fingerprint is sha256:HEX of the one certificate to accept. Commas separate those of several daemons.
	Fingerprint string
	// Timeout bounds each request. The default is a minute. One that reads a BMC gets api.MaxBMCRead more.
	Timeout time.Duration
	// Reconnect is how long a wait, watch or follow keeps trying while the
	// daemon is down. The default is two minutes.
	Reconnect time.Duration
}

// Client talks to one daemon. It is safe for concurrent use.
type Client struct {
	config   Config
	base     string
	http     *http.Client
	maxReply int64
}

// New checks the configuration and returns a client. It does no I/O.
func New(config Config) (*Client, error) {
	config.Server = cmp.Or(config.Server, DefaultServer)
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.Reconnect = cmp.Or(config.Reconnect, 2*time.Minute)
	base, transport, err := newServers(config)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, base: base, maxReply: maxReplyBytes, http: &http.Client{
		Transport: transport,
		// The API never redirects, and following one would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method string // GET if empty
	path   string
	query  url.Values
	body   any
	// stream, in place of body, has length bytes, or with a negative length any number.
	stream io.Reader
	length int64
	key    string
	accept string
	err    error // why the path could not be made
	// refusals, if it is set, gets those of a problem.
	refusals *[]api.Refusal
}

// call sends r and decodes the reply as a T.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	limited, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	return exchange[T](ctx, limited, c, r)
}

// exchange is call within limited, a part of ctx that ends if the daemon is too slow.
func exchange[T any](ctx, limited context.Context, c *Client, r request) (T, error) {
	var out T
	resp, err := c.send(limited, r)
	if err != nil {
		return out, c.explain(ctx, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, c.maxReply+1))
	if err != nil {
		return out, c.explain(ctx, err)
	}
	if int64(len(data)) > c.maxReply {
		return out, c.tooLarge()
	}
	if err := json.Unmarshal(data, &out); err != nil {
		return out, c.unreadable(err)
	}
	return out, nil
}

// send returns a response only if it is a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	req, err := c.newRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		if r.refusals != nil {
			data, _ := io.ReadAll(io.LimitReader(resp.Body, c.maxReply)) // problem reports a reply that is cut short
			_ = json.Unmarshal(data, &struct {
				Refusals *[]api.Refusal `json:"refusals"`
			}{r.refusals})
			resp.Body = io.NopCloser(bytes.NewReader(data))
		}
		return nil, c.problem(resp)
	}
	return resp, nil
}

func (c *Client) newRequest(ctx context.Context, r request) (*http.Request, error) {
	if r.err != nil {
		return nil, r.err
	}
	if !fitsHeader(r.key) {
		return nil, api.Errorf(api.CodeInvalid, "an idempotency key cannot hold control characters")
	}
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "cannot encode the request: %v", err)
		}
		// The daemon would hang up in mid-upload, which reads as a broken pipe.
		if len(body) > api.MaxRequestBytes {
			return nil, api.Errorf(api.CodeTooLarge, "the request has %d bytes, and the limit is %d", len(body), api.MaxRequestBytes)
		}
	}
	target := c.base + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "cannot make the request: %v", err)
	}
	req.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
	switch {
	case r.method == http.MethodPatch:
		req.Header.Set("Content-Type", "application/merge-patch+json")
	case r.stream != nil:
		req.Body, req.GetBody, req.ContentLength = io.NopCloser(r.stream), nil, r.length
		req.Header.Set("Content-Type", "application/octet-stream")
		// A refusal then comes before the upload, and not as a broken pipe.
		req.Header.Set("Expect", "100-continue")
	case body != nil:
		req.Header.Set("Content-Type", "application/json")
	}
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	if c.config.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.config.Token.Reveal())
	}
	return req, nil
}

// optional returns a query's value as text, or "" if it is the zero value.
func optional[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
}

// query makes a query from name and value pairs, leaving out the empty values.
func query(pairs ...string) url.Values {
	q := url.Values{}
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		if name, value := pairs[0], pairs[1]; value != "" {
			q.Set(name, value)
		}
	}
	return q
}
