package redfish

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stmcginnis/gofish"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/trust"
)

// Limits on what a BMC may send.
const (
	maxBodyBytes   = 4 << 20
	maxHeaderBytes = 64 << 10
	maxRedirects   = 3
	maxPages       = 64
	maxMembers     = 1024
)

// timeLimits hold when the caller's deadline is later.
type timeLimits struct {
	connect time.Duration // to dial, and again for the TLS handshake
	request time.Duration
	confirm time.Duration // for a write to show
	call    time.Duration
}

var defaultLimits = timeLimits{connect: 15 * time.Second, request: time.Minute, confirm: time.Minute, call: 10 * time.Minute}

// wire carries requests to one BMC, and to nowhere else.
type wire struct {
	address   address
	verifier  *trust.Verifier
	transport *http.Transport
	client    *gofish.APIClient
	timeout   time.Duration
}

type request struct {
	method string
	link   string
	body   any // encoded as JSON, unless nil
	header map[string]string
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func newWire(a address, t drivers.Trust, limits timeLimits) (*wire, error) {
	verifier, err := trust.New(a.host, t)
	if err != nil {
		return nil, err
	}
	w := &wire{address: a, verifier: verifier, timeout: limits.request}
	w.transport = &http.Transport{
		DialContext:            (&net.Dialer{Timeout: limits.connect}).DialContext,
		TLSClientConfig:        verifier.TLSConfig(),
		TLSHandshakeTimeout:    limits.connect,
		MaxResponseHeaderBytes: maxHeaderBytes,
		IdleConnTimeout:        5 * time.Second,
	}
	// gofish fetches the service root while it connects, and fails on any field
	// of the wrong type. It is given an empty one; the session reads the real one.
	w.client, err = gofish.Connect(gofish.ClientConfig{
		Endpoint:          a.origin(),
		HTTPClient:        &http.Client{Transport: emptyRoot{}},
		NoModifyTransport: true,
		ReuseConnections:  true,
	})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "the BMC address cannot be used: %v", err)
	}
	w.client.HTTPClient = &http.Client{Transport: w, CheckRedirect: checkRedirect}
	return w, nil
}

type emptyRoot struct{}

func (emptyRoot) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (w *wire) hangUp() { w.transport.CloseIdleConnections() }

// send makes one request. Only the path and query of the link count: a BMC
// behind NAT names itself wrongly, and a bad one could name anybody.
func (w *wire) send(ctx context.Context, r request) (reply, error) {
	u, err := url.Parse(r.link)
	if err != nil || !strings.HasPrefix(u.Path, "/") {
		return reply{}, &failure{code: api.CodeBMCRefused, what: "the BMC gave a link that is not a path", quote: r.link}
	}
	var body io.ReadSeeker
	var contentType string
	if r.body != nil {
		data, err := json.Marshal(r.body)
		if err != nil {
			return reply{}, &failure{code: api.CodeInternal, what: "the request cannot be encoded", quote: err.Error()}
		}
		// Cisco UCS ignores a request whose type has a charset.
		body, contentType = bytes.NewReader(data), "application/json"
	}
	header := map[string]string{"OData-Version": "4.0", "User-Agent": "hostd"}
	maps.Copy(header, r.header)

	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	resp, err := w.client.WithContext(ctx).RunRawRequestWithHeaders(r.method, u.RequestURI(), body, contentType, header)
	if err != nil {
		if f, ok := errors.AsType[*failure](err); ok {
			return reply{}, f
		}
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // a session's URL can hold its token
		}
		return reply{}, cmp.Or(ctx.Err(), err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: data}, err
}

// RoundTrip pins the host and bounds the body. It also makes the error for a
// bad status, because gofish's keeps the body to itself.
func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	if !w.isOwn(req.URL) {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, &failure{
			code:  api.CodeBMCRefused,
			what:  "the BMC redirects to another address; if that is the BMC, enrol the host with it",
			quote: req.URL.Scheme + "://" + req.URL.Host,
		}
	}
	if port := req.URL.Port(); port == standardPort(req.URL.Scheme) {
		req = req.Clone(req.Context())
		req.Host = strings.TrimSuffix(req.URL.Host, ":"+port) // as a browser sends it
	}
	resp, err := w.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes+1))
	switch {
	case err != nil:
		return nil, err
	case !isSuccess(resp.StatusCode) && !isRedirect(resp):
		return nil, newRefusal(resp.StatusCode, body)
	case len(body) > maxBodyBytes:
		return nil, failf(api.CodeBMCRefused, "the BMC's reply is larger than %d MiB", maxBodyBytes>>20)
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

func (w *wire) isOwn(u *url.URL) bool {
	hostPort := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), standardPort(u.Scheme)))
	return u.Scheme == w.address.protocol && strings.EqualFold(hostPort, w.address.hostPort())
}

func standardPort(protocol string) string {
	if protocol == "http" {
		return "80"
	}
	return "443"
}

func isSuccess(status int) bool {
	return status == http.StatusOK || status == http.StatusCreated || status == http.StatusAccepted || status == http.StatusNoContent
}

func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return resp.Header.Get("Location") != ""
	}
	return false
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) > maxRedirects:
		return failf(api.CodeBMCRefused, "the BMC redirects more than %d times", maxRedirects)
	case next.Method != via[0].Method:
		// The GET that would follow would make a lost write look like a success.
		return failf(api.CodeBMCRefused, "the BMC answered a %s with a redirect", via[0].Method)
	}
	return nil
}
