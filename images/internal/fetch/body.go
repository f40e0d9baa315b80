package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// ErrStartOver says that the bytes fetched so far cannot be continued.
var ErrStartOver = api.Errorf(api.CodeImageUnreachable, "the image changed on its server during the download")

// Position is how far a download has got.
type Position struct {
	Offset int64
	// Validator is the file's strong ETag or its date, if the server gave one.
	Validator string
}

// Body is a download under way, which resumes when its connection breaks. Its errors are *api.Error.
type Body struct {
	Position
	// Length is that of the whole file, or zero if the server did not state it.
	Length int64
	// Resumed says that the server was asked for the file from past its start.
	Resumed bool
	// Spliced says that no validator shows the resumed bytes to be of the same file, so only a checksum can.
	Spliced bool

	request func() (*http.Response, error)
	name    string
	limit   int64
	body    io.ReadCloser
	// brokeAt is the offset of the last break. A second break at the same offset ends the download.
	brokeAt int64
	// plain says that some request went without TLS.
	plain bool
}

// Get starts or continues the download of a file of at most limit bytes.
func (s *Session) Get(ctx context.Context, u *url.URL, from Position, limit int64) (*Body, error) {
	b := &Body{Position: from, name: Redact(u), limit: limit, body: http.NoBody, brokeAt: -1}
	b.request = func() (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
		if err != nil {
			return nil, err
		}
		if b.Offset > 0 {
			b.Resumed = true
			req.Header.Set("Range", fmt.Sprintf("bytes=%d-", b.Offset))
			if b.Validator != "" {
				req.Header.Set("If-Range", b.Validator)
			}
		}
		return s.do(req)
	}
	if err := b.connect(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Body) connect() error {
	b.Close()
	resp, err := b.request() //nolint:bodyclose // closed through b
	if err != nil {
		return registryFailure(b.name, err)
	}
	b.body, b.plain = resp.Body, b.plain || !allTLS(resp)
	var start int64
	switch status := resp.StatusCode; {
	case status == http.StatusOK:
		b.Length = max(resp.ContentLength, 0)
	case status == http.StatusPartialContent && b.Offset > 0:
		var last int64
		// A length of * fails the scan after the start, which is all that is needed.
		if n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &last, &b.Length); n < 2 || start < 0 {
			return ErrStartOver
		}
	case status == http.StatusRequestedRangeNotSatisfiable && b.Offset > 0:
		if resp.Header.Get("Content-Range") != fmt.Sprintf("bytes */%d", b.Offset) {
			return ErrStartOver
		}
		b.Close()
		b.body, b.Length = http.NoBody, b.Offset
		return nil
	default:
		return refusal(b.name, status)
	}
	if b.Length > b.limit {
		return b.tooLarge()
	}
	validator := resp.Header.Get("ETag")
	if validator == "" || strings.HasPrefix(validator, "W/") {
		validator = resp.Header.Get("Last-Modified")
	}
	if start > b.Offset || (b.Offset > 0 && resp.StatusCode == http.StatusOK && validator != b.Validator) {
		return ErrStartOver
	}
	// Some servers honour Range and ignore If-Range. One that honours both need not repeat the file's date.
	if b.Offset > 0 && (b.Validator == "" || (validator != "" && validator != b.Validator)) {
		b.Spliced = true
	}
	if resp.StatusCode == http.StatusOK {
		b.Validator = validator
	}
	// A server that ignores ranges sends it all again.
	if _, err := io.CopyN(io.Discard, b.body, b.Offset-start); errors.Is(err, io.EOF) {
		return ErrStartOver
	} else if err != nil {
		return failure(b.name, err)
	}
	return nil
}

func allTLS(resp *http.Response) bool {
	for ; resp != nil; resp = resp.Request.Response {
		if resp.Request.URL.Scheme != "https" {
			return false
		}
	}
	return true
}

func (b *Body) tooLarge() error {
	return api.Errorf(api.CodeImageTooLarge, "%s is larger than the limit of %d bytes", b.name, b.limit)
}

func (b *Body) Read(p []byte) (int, error) {
	for {
		n, err := b.body.Read(p)
		if b.Offset += int64(n); b.Offset > b.limit {
			return 0, b.tooLarge()
		}
		switch {
		case n > 0 || err == nil:
			return n, nil // an error comes again at the next call
		case errors.Is(err, io.EOF) && b.Offset >= b.Length:
			return 0, io.EOF
		case b.Offset == b.brokeAt:
			return 0, failure(b.name, err)
		}
		b.brokeAt = b.Offset
		if err := b.connect(); err != nil {
			return 0, err
		}
	}
}

// Close ends the download.
func (b *Body) Close() error { return b.body.Close() }
