package client

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/hostd-project/hostd/api"
)

// syncPatience is the least time that the daemon gets to make an upload durable.
const syncPatience = 10 * time.Minute

// RetryImage has the daemon fetch an image again. Of the preconditions only the uid applies.
func (c *Client) RetryImage(ctx context.Context, ref api.Ref, pre api.Preconditions) (api.Image, error) {
	r := c.Images(ref.Scope).at("images", ref.Name, "retry")
	r.method, r.query = http.MethodPost, query("uid", pre.UID)
	return call[api.Image](ctx, c, r)
}

// UploadImage streams the file of an image that was made with Spec.Upload.
// length is negative if it is not known. Config.Timeout bounds each stall, not
// the whole. Of the preconditions only the uid applies.
func (c *Client) UploadImage(ctx context.Context, ref api.Ref, file io.Reader, length int64, pre api.Preconditions) (api.Image, error) {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(c.config.Timeout, func() { cancel(context.DeadlineExceeded) })
	defer stall.Stop()
	r := c.Images(ref.Scope).at("images", ref.Name, "file")
	r.method, r.query = http.MethodPut, query("uid", pre.UID)
	r.stream, r.length = &pacedReader{file, stall, c.config.Timeout}, length
	return exchange[api.Image](ctx, limited, c, r)
}

// pacedReader puts a timer off for as long as it is being read.
type pacedReader struct {
	from    io.Reader
	timer   *time.Timer
	timeout time.Duration
}

func (r *pacedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if err == nil {
		r.timer.Reset(r.timeout)
	} else {
		r.timer.Reset(max(r.timeout, syncPatience))
	}
	return n, err
}
