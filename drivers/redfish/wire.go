package redfish

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stmcginnis/gofish"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/fence"
	"github.com/hostd-project/hostd/drivers/internal/trust"
	"github.com/hostd-project/hostd/drivers/redfish/internal/upload"
)

// wire carries requests to one BMC, and to nowhere else.
type wire struct {
	address  address
	verifier *trust.Verifier
	permit   fence.Permit
	open     atomic.Pointer[line]
	limits   timeLimits
}

type request struct {
	method string
	link   string
	body   any // encoded as JSON, unless nil
	header map[string]string
	// upload is sent in place of body.
	upload *upload.Body
	// once is for a write that must not be repeated when the BMC asks for that, because by then it may be wrong.
	once bool
}

type reply struct {
	status int
	header http.Header
	body   []byte
	// lost marks a write that was sent and never answered. Only a read can tell its outcome.
	lost bool
}

// userAgent lets a BMC's log tell one daemon from another.
var userAgent = fmt.Sprintf("hostd (pid %d)", os.Getpid())

func newWire(a address, t drivers.Trust, permit fence.Permit, limits timeLimits) (*wire, error) {
	verifier, err := trust.New(a.host, t)
	if err != nil {
		return nil, err
	}
	w := &wire{address: a, verifier: verifier, permit: permit, limits: limits}
	defer w.hangUp()
	_, err = w.line()
	return w, err
}

// line is the means of the call in hand. It is dropped afterwards, since it
// holds on to kilobytes and there is a wire for each host.
type line struct {
	transport *http.Transport
	client    *gofish.APIClient
}

func (w *wire) line() (*line, error) {
	if l := w.open.Load(); l != nil {
		return l, nil
	}
	// gofish fetches the service root while it connects, and fails on any field
	// of the wrong type. It is given an empty one; the session reads the real one.
	client, err := gofish.Connect(gofish.ClientConfig{
		Endpoint:          w.address.origin(),
		HTTPClient:        &http.Client{Transport: emptyRoot{}},
		NoModifyTransport: true,
		ReuseConnections:  true,
	})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "the BMC address cannot be used: %v", err)
	}
	client.HTTPClient = &http.Client{Transport: w, CheckRedirect: checkRedirect}
	w.open.CompareAndSwap(nil, &line{client: client, transport: &http.Transport{
		DialContext:            w.dial,
		DialTLSContext:         w.dialTLS,
		DisableCompression:     true, // iLO answers 406 to some values of Accept-Encoding
		MaxResponseHeaderBytes: maxHeaderBytes,
		IdleConnTimeout:        5 * time.Second,
	}})
	return w.line()
}

func (w *wire) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	return w.permit.Guard((&net.Dialer{Timeout: w.limits.connect}).DialContext)(ctx, network, hostPort)
}

type emptyRoot struct{}

func (emptyRoot) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (w *wire) hangUp() {
	if l := w.open.Swap(nil); l != nil {
		l.transport.CloseIdleConnections()
	}
}

// sendOnce makes one request. Only the path and query of the link count: a BMC
// behind NAT names itself wrongly, and a bad one could name anybody.
func (w *wire) sendOnce(ctx context.Context, r request) (reply, error) {
	if err := spend(ctx, nil); err != nil {
		return reply{}, err
	}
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
	header := map[string]string{"OData-Version": "4.0", "User-Agent": userAgent}
	maps.Copy(header, r.header)
	limit := w.limits.request
	if r.upload != nil {
		// iDRAC refuses chunked encoding.
		body, contentType, limit = io.NewSectionReader(r.upload, 0, r.upload.Size()), r.upload.ContentType, w.limits.upload
		header["Content-Length"] = strconv.FormatInt(r.upload.Size(), 10)
	}

	l, err := w.line()
	if err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	resp, err := l.client.WithContext(ctx).RunRawRequestWithHeaders(r.method, u.RequestURI(), body, contentType, header)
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
	l, err := w.line()
	if err != nil {
		return nil, err
	}
	resp, err := l.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := readBody(resp.Body)
	overspent := spend(req.Context(), body)
	switch {
	case overspent != nil:
		return nil, overspent
	case slices.Contains(redirects, resp.StatusCode) && resp.Header.Get("Location") != "":
		w.mendRedirect(req, resp)
	case resp.StatusCode/100 != 2:
		return nil, newRefusal(resp, body)
	case err != nil:
		return nil, err
	case len(body) > maxBodyBytes:
		return nil, failf(api.CodeBMCRefused, "the BMC's reply is larger than %d MiB", maxBodyBytes>>20)
	case !slices.Contains([]int{http.StatusCreated, http.StatusAccepted, http.StatusNoContent}, resp.StatusCode):
		resp.StatusCode = http.StatusOK // gofish takes any other for a failure
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// readBody stops one byte past the limit. It knows gzip by its first bytes, as
// BMCs send it unasked and do not always say so.
func readBody(body io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxBodyBytes+1))
	if err != nil || len(data) > maxBodyBytes || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipped, maxBodyBytes+1))
	}
	if err != nil {
		return data, failf(api.CodeBMCRefused, "the BMC's reply is damaged gzip")
	}
	return data, nil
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
