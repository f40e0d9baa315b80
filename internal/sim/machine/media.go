package machine

import (
	"crypto/tls"
	"net/http"
)

// MediaTransport fetches boot media as a BMC does that has been told to trust the server's certificate.
func MediaTransport() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // a simulated BMC has no trust store
}
