// Package fetch downloads images and finds their checksums.
package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/hostd-project/hostd/api"
)

const maxRedirects = 10

// ParseURL accepts an http or https URL without a login. Its errors do not
// repeat the text, which can hold a secret.
func ParseURL(text string) (*url.URL, error) {
	if len(text) > api.MaxURLLength {
		return nil, fmt.Errorf("is longer than %d bytes", api.MaxURLLength)
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("is malformed")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must start with http:// or https://")
	case u.Hostname() == "":
		return nil, errors.New("has no host")
	case u.User != nil:
		return nil, errors.New("must not hold a user name or password")
	}
	return u, nil
}

// Redact returns a URL without its query, which can hold a signature.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

var query = regexp.MustCompile(`\?[^\s"]+`)

// reason returns the text of someone else's error, without any URL's query.
func reason(err error) string {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return query.ReplaceAllString(err.Error(), "")
}

// Policy decides which URLs may be fetched. Nil allows all.
type Policy func(*url.URL) error

// Check returns CodeForbidden for a URL that is not allowed.
func (p Policy) Check(u *url.URL) error {
	if p == nil {
		return nil
	}
	if err := p(u); err != nil {
		return api.Errorf(api.CodeForbidden, "%s is not allowed: %s", Redact(u), reason(err))
	}
	return nil
}

// Client fetches URLs. It uses no proxy and gives bodies exactly as they were sent.
type Client struct {
	transport *http.Transport
	idle      time.Duration
}

// NewClient returns a client that gives up on a server that is silent for idle.
func NewClient(idle time.Duration) *Client {
	return &Client{idle: idle, transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20}}
}

// Body is a download under way. Its errors are *api.Error.
type Body struct {
	// Length is zero if the server did not state it.
	Length int64

	name    string
	read    int64
	limit   int64
	body    io.ReadCloser
	idle    time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
	overTLS bool
}

// Get starts a download of at most limit bytes.
func (c *Client) Get(ctx context.Context, u *url.URL, policy Policy, limit int64) (*Body, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	b := &Body{name: Redact(u), limit: limit, body: http.NoBody, idle: c.idle, cancel: cancel, overTLS: u.Scheme == "https"}
	b.timer = time.AfterFunc(c.idle, func() { cancel(fmt.Errorf("the server sent nothing for %s", c.idle)) })
	if err := c.start(ctx, u, policy, b); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (c *Client) start(ctx context.Context, u *url.URL, policy Policy, b *Body) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return api.Errorf(api.CodeImageInvalid, "fetching %s: %s", b.name, reason(err))
	}
	req.Header.Set("User-Agent", "hostd")
	req.Header.Set("Accept-Encoding", "identity")
	client := http.Client{Transport: c.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// It would hand the first URL's query to the next server.
		next.Header.Del("Referer")
		if len(via) > maxRedirects {
			return api.Errorf(api.CodeImageInvalid, "%s redirects more than %d times", b.name, maxRedirects)
		}
		if _, err := ParseURL(next.URL.String()); err != nil {
			return api.Errorf(api.CodeImageInvalid, "%s redirects to a URL that %v", b.name, err)
		}
		b.overTLS = b.overTLS && next.URL.Scheme == "https"
		return policy.Check(next.URL)
	}}
	resp, err := client.Do(req) //nolint:bodyclose // closed through b
	if err != nil {
		return b.failure(err)
	}
	b.body, b.Length = resp.Body, max(resp.ContentLength, 0)
	status := resp.StatusCode
	switch {
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		return api.Errorf(api.CodeImageUnreachable, "%s answered %d %s", b.name, status, http.StatusText(status))
	case status != http.StatusOK:
		return api.Errorf(api.CodeImageInvalid, "%s answered %d %s; check the URL", b.name, status, http.StatusText(status))
	case b.Length > b.limit:
		return b.tooLarge()
	}
	return nil
}

func (b *Body) failure(err error) error {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return api.Errorf(api.CodeImageInvalid, "fetching %s: %s; the daemon trusts the system's certificate authorities", b.name, reason(err))
	}
	return api.Errorf(api.CodeImageUnreachable, "fetching %s: %s", b.name, reason(err))
}

func (b *Body) tooLarge() error {
	return api.Errorf(api.CodeImageTooLarge, "%s is larger than the limit of %d bytes", b.name, b.limit)
}

func (b *Body) Read(p []byte) (int, error) {
	b.timer.Reset(b.idle)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if b.read += int64(n); b.read > b.limit {
		return 0, b.tooLarge()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.failure(err)
	}
	return n, err
}

// Close ends the download.
func (b *Body) Close() error {
	b.timer.Stop()
	b.cancel(nil)
	return b.body.Close()
}
