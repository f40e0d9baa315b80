package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func imageSize(i api.Image) string {
	return when(i.Status.VirtualSize > 0, byteSize(i.Status.VirtualSize))
}

// imageFormat gives the kind of an image that is booted and not written, since "raw" would pass it off as a disk's.
func imageFormat(i api.Image) string {
	format := i.Status.Format
	if i.Spec.Kind == api.ImageLiveISO || i.Spec.Kind == api.ImageNetboot {
		format = string(i.Spec.Kind)
	}
	return format + prefixed("+", i.Status.Compression)
}

func imageCondition(i api.Image) string {
	return join(", ", append([]string{string(i.Status.State), imageFormat(i), imageSize(i)}, i.Status.Warnings...)...)
}

// waitForImage shows an image's fetch as if it were an operation.
func (a *app) waitForImage(ctx context.Context, t *task, show func(api.Operation)) error {
	for i, err := range a.client.Images(t.Scope).Poll(ctx, t.Name) {
		if err != nil {
			return err
		}
		switch t.doc = i; i.Status.State {
		case api.ImageReady:
			return nil
		case api.ImageFailed:
			if !i.Spec.Upload {
				t.next = []string{"mend it with hostctl image set, or try again with hostctl image retry " + t.Name}
			}
			return errors.New(errorText(i.Status.Error))
		}
		show(api.Operation{State: api.OperationRunning, Step: string(i.Status.State), Progress: i.Status.Progress, Error: i.Status.Error})
	}
	return ctx.Err()
}

func (a *app) retryImageCommand(r resource[api.Image, api.NewImage]) *cobra.Command {
	return r.action(&cobra.Command{
		Use: "retry NAME...", Short: "Fetch images again", Example: "  hostctl image retry debian --wait",
	}, action[api.Image]{did: "retried", send: func(ctx context.Context, t *task) (api.Operation, error) {
		image, err := a.client.RetryImage(ctx, t.Ref, t.pre)
		return api.Operation{}, keep(t, image, err)
	}})
}

// openUpload returns a file and its length, which is negative for a pipe.
func (a *app) openUpload(path string) (io.ReadCloser, int64, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), -1, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, usageErrorf("--file: %w", err)
	}
	if info.IsDir() {
		return nil, 0, usageErrorf("--file %s: it is a folder", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, usageErrorf("--file: %w", err)
	}
	if !info.Mode().IsRegular() {
		return file, -1, nil
	}
	return file, info.Size(), nil
}

// upload sends a new image's file. If that fails it deletes the image, so that the command can be repeated.
func (a *app) upload(ctx context.Context, t *task, image api.Image, file io.ReadCloser, length int64) error {
	defer file.Close()
	display := a.newDisplay()
	defer display.close()
	line := display.add(t.label)
	defer line.close()
	pre := api.Preconditions{UID: image.UID}
	image, err := a.client.UploadImage(ctx, t.Ref, &shownReader{file, line, api.Progress{Total: max(length, 0)}}, length, pre)
	if err == nil {
		t.doc = image
		return nil
	}
	t.doc = nil
	if _, undo := a.client.Images(t.Scope).Delete(context.WithoutCancel(ctx), t.Name, api.DeleteOptions{}, pre); undo != nil {
		t.next = []string{"hostctl image delete " + t.Name + ", as it could not be removed: " + undo.Error()}
	}
	return err
}

type shownReader struct {
	from     io.Reader
	line     *progressLine
	progress api.Progress
}

func (r *shownReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.progress.Done += int64(n)
	r.line.update(api.Operation{State: api.OperationRunning, Step: "uploading", Progress: new(r.progress)})
	return n, err
}
