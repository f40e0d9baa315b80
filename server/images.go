package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
)

type imageInput struct {
	Request located
	UID     string `query:"uid" doc:"Refuse if the name now belongs to another object."`
}

type uploadInput struct {
	Request located
	UID     string `query:"uid" doc:"Refuse if the name now belongs to another object."`
	File    streamedBody
}

// streamedBody is a request's body that huma does not read. Only each pause in it has a deadline.
type streamedBody struct {
	from   io.Reader
	length int64
	extend func(time.Time) error
}

// Resolve is called by huma before the handler.
func (b *streamedBody) Resolve(ctx huma.Context) []error {
	var err error
	if b.length, err = strconv.ParseInt(ctx.Header("Content-Length"), 10, 64); err != nil {
		b.length = -1
	}
	b.from, b.extend = ctx.BodyReader(), ctx.SetReadDeadline
	return nil
}

func (b *streamedBody) Read(p []byte) (int, error) {
	_ = b.extend(time.Now().Add(stallTimeout))
	return b.from.Read(p)
}

func (a *restAPI) addImages() {
	k := kind{noun: "image", parent: namespacePath, read: everyone, create: operators, change: operators}
	addCollection(a, k, a.p.Images())
	add(a, route{
		id: "retry-image", method: http.MethodPost, path: k.itemPath() + "/retry", roles: k.change,
		summary: "Fetch an image again", status: http.StatusAccepted,
	}, func(ctx context.Context, in *imageInput) (api.Image, error) {
		return a.p.RetryImage(ctx, in.Request.call("", in.UID), in.Request.ref)
	})
	add(a, route{
		id: "upload-image", method: http.MethodPut, path: k.itemPath() + "/file", roles: k.change,
		summary: "Upload the file of an image that was made with spec.upload",
		describe: func(op *huma.Operation) {
			op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{"application/octet-stream": {}}}
		},
	}, func(ctx context.Context, in *uploadInput) (api.Image, error) {
		return a.p.UploadImage(ctx, in.Request.call("", in.UID), in.Request.ref, &in.File, in.File.length)
	})
}

// imageRoots adds the authorities in a PEM file to the system's.
func imageRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--image-ca: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\ufeff"))) {
		return nil, fmt.Errorf("--image-ca: %s holds no PEM certificate", path)
	}
	return roots, nil
}
