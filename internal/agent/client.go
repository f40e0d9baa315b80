package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/internal/base/stall"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout is how long the daemon may send nothing, beyond holding a poll.
	idleTimeout = 30 * time.Second
	// maxOrdersBytes has room for the largest first-boot data in base64.
	maxOrdersBytes = 2 * api.MaxRequestBytes
)

// ErrBootOver means that the daemon has no further use for this boot.
var ErrBootOver = errors.New("the daemon has ended this boot")

// client makes single attempts at the daemon's routes, and moves on to the
// next server after a failure.
type client struct {
	boot    agentapi.BootConfig
	http    *http.Client
	current atomic.Int64
	// clock tells the daemon's time, once a reply has had a date.
	clock atomic.Pointer[func() time.Time]
	// over is told when the daemon ends the boot, on whichever route.
	over func(error)
}

func newClient(boot agentapi.BootConfig, over func(error)) (*client, error) {
	if len(boot.Servers) == 0 || boot.Pin == "" || boot.Token == "" {
		return nil, api.Errorf(api.CodeInvalid, "the boot configuration needs a server, a pin and a token")
	}
	for _, server := range boot.Servers {
		if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Host == "" {
			return nil, api.Errorf(api.CodeInvalid, "the boot configuration's server %q is not an https URL", server)
		}
	}
	cert, err := certs.New("hostagent")
	if err != nil {
		return nil, fmt.Errorf("making the agent's key: %w", err)
	}
	return &client{boot: boot, over: over, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     idleTimeout,
			DisableCompression:  true,
			TLSClientConfig: &tls.Config{
				MinVersion:           tls.VersionTLS13,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
				InsecureSkipVerify:   true, //nolint:gosec // the pin takes the place of names and dates
				VerifyConnection: func(state tls.ConnectionState) error {
					if pin := agentapi.Pin(state.PeerCertificates[0]); pin != boot.Pin {
						return fmt.Errorf("the server's key is %s, not the pinned %s", pin, boot.Pin)
					}
					return nil
				},
			},
		},
	}}, nil
}

func (c *client) poll(ctx context.Context, poll agentapi.Poll) (orders agentapi.Orders, err error) {
	reply, err := c.post(ctx, request{path: agentapi.PathNext, want: http.StatusOK, idle: agentapi.PollHold + idleTimeout}, poll)
	if err == nil {
		err = json.Unmarshal(reply, &orders)
	}
	return orders, err
}

func (c *client) report(ctx context.Context, report agentapi.Report) error {
	_, err := c.post(ctx, request{path: agentapi.PathReport, want: http.StatusNoContent, idle: idleTimeout}, report)
	return err
}

// post sends a message as JSON, and returns the body of the reply.
func (c *client) post(ctx context.Context, r request, message any) (_ []byte, err error) {
	if r.body, err = json.Marshal(message); err != nil {
		return nil, err
	}
	reply, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(io.LimitReader(reply, maxOrdersBytes))
}

// image opens a range of a job's packed image.
func (c *client) image(ctx context.Context, job string, offset, length int64) (io.ReadCloser, error) {
	return c.send(ctx, request{
		path: agentapi.PathImage + "?job=" + url.QueryEscape(job),
		span: fmt.Sprintf("bytes=%d-%d", offset, offset+length-1),
		want: http.StatusPartialContent,
		idle: idleTimeout,
	})
}

// request is a POST of body or, without one, a GET of span.
type request struct {
	path string
	body []byte
	span string
	want int
	idle time.Duration
}

func (c *client) send(parent context.Context, r request) (io.ReadCloser, error) {
	turn := c.current.Load()
	server := strings.TrimSuffix(c.boot.Servers[turn%int64(len(c.boot.Servers))], "/")
	ctx, body := stall.Watch(parent, r.idle, fmt.Errorf("%s sent nothing for %s", server, r.idle))
	if err := c.exchange(ctx, server, r, body); err != nil {
		body.Close()
		if parent.Err() == nil {
			c.current.CompareAndSwap(turn, turn+1)
		}
		return nil, err
	}
	return body, nil
}

func (c *client) exchange(ctx context.Context, server string, r request, body *stall.Guard) error {
	method, header := http.MethodPost, http.Header{"Content-Type": {"application/json"}}
	if r.body == nil {
		method, header = http.MethodGet, http.Header{"Range": {r.span}}
	}
	req, err := http.NewRequestWithContext(ctx, method, server+r.path, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	req.Header = header
	req.Header.Set("Authorization", "Bearer "+c.boot.Token.Reveal())
	resp, err := c.http.Do(req) //nolint:bodyclose // closed through body
	if err != nil {
		return err
	}
	body.Answered(resp.Body)
	if resp.StatusCode == r.want {
		if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			received := time.Now()
			c.clock.Store(new(func() time.Time { return date.Add(time.Since(received)) }))
		}
		return nil
	}
	// The status is enough when the body is not a Problem.
	problem := api.Problem{Detail: http.StatusText(resp.StatusCode)}
	_ = json.NewDecoder(io.LimitReader(body, 64<<10)).Decode(&problem)
	switch resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusGone:
		err := fmt.Errorf("%w: %s", ErrBootOver, problem.Detail)
		c.over(err)
		return err
	case http.StatusRequestedRangeNotSatisfiable:
		return api.Errorf(api.CodeChecksumMismatch, "the daemon's copy of the image has changed since the job began; retry")
	}
	return api.Errorf(api.CodeUnavailable, "%s answered %d: %s", server, resp.StatusCode, problem.Detail)
}
