package client

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/certs"
)

// problem reads the error in a reply that is not a success.
func (c *Client) problem(resp *http.Response) *api.Error {
	var p api.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, maxProblemBytes)).Decode(&p) == nil && p.Code != "" {
		return &api.Error{Code: p.Code, Message: p.Detail}
	}
	code := api.CodeInternal
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		code = api.CodeUnavailable // a proxy in front of a daemon that is down
	}
	return api.Errorf(code, "%s answered %d %s, and not as hostd does; check the address and any proxy in between",
		c.config.Server, resp.StatusCode, http.StatusText(resp.StatusCode))
}

func (c *Client) unreadable(err error) *api.Error {
	return api.Errorf(api.CodeInternal, "cannot read the reply of %s (%v); check that it is hostd", c.config.Server, err)
}

func (c *Client) tooLarge() *api.Error {
	return api.Errorf(api.CodeTooLarge, "the reply of %s is over the limit of %d bytes", c.config.Server, c.maxReply)
}

// explain gives a failed exchange a code and advice. ctx is the caller's own.
func (c *Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return stopped(ctx)
	}
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	server := c.config.Server
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return api.Errorf(api.CodeCertificateInvalid, "the certificate of %s is not trusted (%v); give its CA or, if you have checked it, its fingerprint %s",
			server, e.Err, certs.Fingerprint(e.UnverifiedCertificates[0].Raw))
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
		return dialError(server, e.Err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return api.Errorf(api.CodeUnavailable,
			"hostd at %s did not answer within %v; a change may still take effect, so look before repeating it",
			server, c.config.Timeout)
	}
	return api.Errorf(api.CodeUnavailable,
		"lost the connection to hostd at %s (%v); a change may have taken effect, so look before repeating it", server, err)
}

// maxSocketPath is what fits in a sockaddr_un on Linux.
const maxSocketPath = 107

func dialError(server string, err error) *api.Error {
	path, isSocket := strings.CutPrefix(server, "unix://")
	switch {
	case !isSocket:
		return api.Errorf(api.CodeUnavailable,
			"cannot reach hostd at %s (%v); check the address, and that hostd runs with --listen", server, err)
	case len(path) > maxSocketPath:
		return api.Errorf(api.CodeInvalid,
			"the socket's path %s has %d bytes, and the system's limit is %d; use a relative path or a symbolic link",
			path, len(path), maxSocketPath)
	case errors.Is(err, fs.ErrPermission):
		return api.Errorf(api.CodeForbidden,
			"no permission to open hostd's socket %s; join its group (hostd, if it was installed as a service), or run as the user that hostd runs as, or as root", path)
	default:
		return api.Errorf(api.CodeUnavailable,
			"hostd is not running at %s (%v); start it with 'hostd --data-dir DIR', "+
				"and give unix://DIR/hostd.sock as the server", server, err)
	}
}

// contextError is an *api.Error for errors.As, and the context's error for errors.Is.
type contextError struct {
	coded *api.Error
	cause error
}

func (e contextError) Error() string   { return e.coded.Message }
func (e contextError) Unwrap() []error { return []error{e.coded, e.cause} }

func stopped(ctx context.Context) error {
	code := api.CodeCancelled
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		code = api.CodeTimeout
	}
	return contextError{api.Errorf(code, "stopped waiting for hostd: %v", context.Cause(ctx)), ctx.Err()}
}
