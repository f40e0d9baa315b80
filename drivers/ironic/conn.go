package ironic

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/fence"
	"github.com/hostd-project/hostd/drivers/internal/trust"
)

// The minor versions of Ironic's API that matter.
const (
	oldestVersion    = 47 // a node's automated cleaning can be turned off
	hintsVersion     = 65 // root device hints can be given per instance
	inventoryVersion = 81
	newestVersion    = 82
)

const (
	requestTimeout = 90 * time.Second
	maxReplyBytes  = 32 << 20
)

// conn is one user's connection to a site.
type conn struct {
	site
	login                      api.Login
	verifier, keystoneVerifier *trust.Verifier
	ironic, identity           http.Client
	account                    *account
	close                      func()

	// version is zero until it has been negotiated.
	version int
	// told is the last refusal of the login that this user was given.
	told *refusal
	// token and private are kept out of messages.
	token   string
	private []string
}

func connect(all *accounts, s site, login api.Login, t drivers.Trust, permit fence.Permit) (c *conn, err error) {
	c = &conn{site: s, login: login}
	if c.ironic, c.verifier, err = newClient(s.origin, t, permit); err != nil {
		return nil, err
	}
	c.identity = c.ironic
	if k := s.keystone; k.origin != "" && k.origin != s.origin {
		// A host has one pin, which is Ironic's, so Keystone is never trusted on first contact.
		if c.identity, c.keystoneVerifier, err = newClient(k.origin, drivers.Trust{CACert: t.CACert, Fingerprint: k.fingerprint}, permit); err != nil {
			return nil, fmt.Errorf("keystone-fingerprint: %w", err)
		}
	}
	c.account = all.Acquire(accountKey{s, login}, newAccount)
	c.close = sync.OnceFunc(func() {
		all.Release(accountKey{s, login})
		c.ironic.CloseIdleConnections()
		c.identity.CloseIdleConnections()
	})
	return c, nil
}

func newClient(origin string, t drivers.Trust, permit fence.Permit) (http.Client, *trust.Verifier, error) {
	u, err := url.Parse(origin)
	if err != nil {
		return http.Client{}, nil, invalid("the address has no valid host")
	}
	verifier, err := trust.New(u.Hostname(), t)
	if err != nil {
		return http.Client{}, nil, err
	}
	return http.Client{
		Transport: bounded{&http.Transport{
			DialContext: permit.Guard(new(net.Dialer).DialContext), TLSClientConfig: verifier.TLSConfig(), IdleConnTimeout: 10 * time.Second,
		}},
		Timeout: requestTimeout,
		// A redirect could take the password to another origin.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, verifier, nil
}

// bounded limits the size of replies.
type bounded struct{ *http.Transport }

func (b bounded) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := b.Transport.RoundTrip(r)
	if err == nil {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxReplyBytes)
	}
	return reply, err
}

type request func(*gophercloud.ServiceClient) error

// call makes a request of Ironic, logged in and at a version that both know.
func (c *conn) call(ctx context.Context, r request) error {
	if c.version == 0 {
		if err := c.negotiate(ctx); err != nil {
			return err
		}
	}
	err := c.send(ctx, r)
	if status(err) == http.StatusNotAcceptable { // Ironic has been replaced by another release
		if err = c.negotiate(ctx); err == nil {
			err = c.send(ctx, r)
		}
	}
	return err
}

func (c *conn) send(ctx context.Context, r request) error {
	var stale pass
	for {
		p, err := c.account.pass(ctx, c, func(p pass) bool { return p != stale })
		if err != nil {
			return err
		}
		c.token = p.value.Reveal()
		err = r(c.service(p))
		if status(err) != http.StatusUnauthorized {
			return c.explain("Ironic", err)
		}
		if p.header != tokenHeader {
			return c.account.refuse(c, c.explain("Ironic", err))
		}
		if stale != (pass{}) {
			return c.account.refuse(c, api.Errorf(api.CodeBMCRefused,
				"Keystone accepts the password, but Ironic refuses its token; check that the option keystone names the one that Ironic uses"))
		}
		stale = p // the token may have been revoked, which a new one mends
	}
}

func (c *conn) service(p pass) *gophercloud.ServiceClient {
	s := &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: c.ironic},
		Endpoint:       c.origin + c.prefix + "/v1/", Type: "baremetal",
	}
	if c.version != 0 {
		s.Microversion = fmt.Sprintf("1.%d", c.version)
	}
	if p.header != "" {
		s.MoreHeaders = map[string]string{p.header: p.value.Reveal()}
	}
	return s
}

func (c *conn) negotiate(ctx context.Context) error {
	c.version = 0
	var header http.Header
	err := c.send(ctx, func(s *gophercloud.ServiceClient) error {
		reply, err := s.Get(ctx, s.Endpoint, nil, nil) //nolint:bodyclose // gophercloud closes it
		if err == nil {
			header = reply.Header
		}
		return err
	})
	if err != nil && status(err) != http.StatusNotFound {
		return err
	}
	var oldest, newest int
	versions := header.Get("X-OpenStack-Ironic-API-Minimum-Version") + " " + header.Get("X-OpenStack-Ironic-API-Maximum-Version")
	if _, err := fmt.Sscanf(versions, "1.%d 1.%d", &oldest, &newest); err != nil {
		// It may be a proxy whose Ironic is down, so this is worth another try.
		return api.Errorf(api.CodeBMCUnreachable, "%s%s/v1/ does not answer as Ironic does; check the port and the path", c.origin, c.prefix)
	}
	if newest < oldestVersion || oldest > newestVersion {
		return api.Errorf(api.CodeUnsupported, "Ironic has the API versions 1.%d to 1.%d, and hostd needs one from 1.%d to 1.%d",
			oldest, newest, oldestVersion, newestVersion)
	}
	c.version = min(newest, newestVersion)
	return nil
}

// get decodes what is at a path below /v1/.
func get[T any](ctx context.Context, c *conn, path string) (doc T, err error) {
	err = c.call(ctx, func(s *gophercloud.ServiceClient) error {
		_, err := s.Get(ctx, s.Endpoint+path, &doc, nil) //nolint:bodyclose // gophercloud closes it
		return err
	})
	return doc, err
}
