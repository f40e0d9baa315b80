// Command hostd-driver-webhook is a driver plugin that switches power through a
// web service, such as a few lines in front of a PDU or a smart plug.
//
// For webhook://HOST/PATH, a GET of https://HOST/PATH must return {"power":"on"}
// or {"power":"off"}, and a PUT of the same body switches. A login is sent by
// basic authentication. With ?tls=off the service is reached by plain HTTP.
package main

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
)

type request struct {
	Call, Address, Username, Password, Fingerprint, CACert, Power string
}

type reply struct {
	Protocol     int      `json:"protocol,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Path         string   `json:"path,omitempty"`
	Power        string   `json:"power,omitempty"`
	Error        *failure `json:"error,omitempty"`
}

type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func fail(code, format string, args ...any) reply {
	return reply{Error: &failure{code, fmt.Sprintf(format, args...)}}
}

func main() {
	if json.NewEncoder(os.Stdout).Encode(answer(os.Stdin)) != nil {
		os.Exit(1)
	}
}

func answer(stdin io.Reader) reply {
	var r request
	if err := json.NewDecoder(stdin).Decode(&r); err != nil {
		return fail("Invalid", "stdin holds no request; put this program in hostd's --plugin-dir")
	}
	switch r.Call {
	case "describe":
		return reply{Protocol: 1, Capabilities: []string{"power"}, Path: "PATH"}
	case "power":
		return send(r, http.MethodGet, nil)
	case "set-power":
		return send(r, http.MethodPut, fmt.Appendf(nil, `{"power":%q}`, r.Power))
	default:
		return fail("Unsupported", "there is no call %q", r.Call)
	}
}

// send needs no timeout, since hostd kills a plugin at its deadline.
func send(r request, method string, body []byte) reply {
	hook, err := url.Parse(r.Address)
	if err != nil {
		return fail("Invalid", "%v", err)
	}
	query := hook.Query()
	hook.Scheme = "https"
	if query.Get("tls") == "off" {
		query.Del("tls")
		hook.Scheme, hook.RawQuery = "http", query.Encode()
	}
	req, err := http.NewRequest(method, hook.String(), bytes.NewReader(body))
	if err != nil {
		return fail("Invalid", "%v", err)
	}
	req.Header.Set("Content-Type", "application/json")
	if r.Username != "" || r.Password != "" {
		req.SetBasicAuth(r.Username, r.Password)
	}
	client := http.Client{
		Transport: &http.Transport{TLSClientConfig: trust(r)},
		// A redirect could take the password elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fail("CertificateInvalid", "%v; give the host the service's CA or fingerprint", err)
	} else if err != nil {
		return fail("BMCUnreachable", "%v", err)
	}
	defer resp.Body.Close()

	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fail("CredentialsRejected", "the webhook answers %s", resp.Status)
	case status == http.StatusTooManyRequests || status >= 500:
		return fail("BMCBusy", "the webhook answers %s", resp.Status)
	case status >= 300:
		return fail("BMCRefused", "the webhook answers %s", resp.Status)
	case method == http.MethodPut:
		return reply{}
	}
	var state struct{ Power string }
	if err := json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&state); err != nil {
		return fail("BMCRefused", `the webhook must answer {"power":"on"} or {"power":"off"}: %v`, err)
	}
	return reply{Power: state.Power}
}

func trust(r request) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case r.Fingerprint != "":
		config.InsecureSkipVerify = true // the fingerprint is checked instead
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if got := fmt.Sprintf("sha256:%x", sha256.Sum256(state.PeerCertificates[0].Raw)); got != r.Fingerprint {
				return &tls.CertificateVerificationError{Err: fmt.Errorf("its fingerprint is %s", got)}
			}
			return nil
		}
	case r.CACert != "":
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(r.CACert))
	}
	return config
}
