package client

import (
	"net/http"
	"net/url"
	"strings"
)

// RoundTrip sends a request to the daemon with the client's token, whatever
// host its URL names. It makes a Client the transport of a proxy. Only the
// request's context limits how long it takes.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	target, err := url.Parse(c.base + "/" + strings.TrimPrefix(r.URL.RequestURI(), "/"))
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL, r.Host = target, ""
	r.Header.Del("Authorization")
	if c.config.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.config.Token.Reveal())
	}
	return c.http.Transport.RoundTrip(r)
}
