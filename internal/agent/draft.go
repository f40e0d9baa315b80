package agent

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// writtenAhead is what JobWriteAhead has left on a disk. It is kept only in memory, so after a reboot all is written again.
type writtenAhead struct {
	disk    api.Disk
	drafted images.Drafted
}

func (w *writtenAhead) on(disk api.Disk) images.Drafted {
	if disk != w.disk {
		return images.Drafted{}
	}
	return w.drafted
}

// forgetAfter keeps the record only through the jobs that lead up to the write, since any other may change the disk.
func (w *writtenAhead) forgetAfter(kind agentapi.JobKind) {
	if kind != agentapi.JobSelectDisk && kind != agentapi.JobWriteAhead {
		*w = writtenAhead{}
	}
}

// useDraft checks that the draft fits the disk and, for JobWriteAhead, writes it.
func (a *agent) useDraft(ctx context.Context, job agentapi.Job, disk api.Disk, device images.Device) error {
	if job.Kind == agentapi.JobSelectDisk {
		return job.Draft.Fit(device)
	}
	drafted, err := job.Draft.Write(ctx, device, func(ctx context.Context) (io.ReadCloser, error) {
		query := url.Values{"job": {job.ID}, "draft": {job.Draft.ID}}
		return a.client.send(ctx, request{path: agentapi.PathDraft + "?" + query.Encode(), want: http.StatusOK, idle: idleTimeout})
	}, a.log.setProgress)
	if a.ahead = (writtenAhead{disk, drafted}); err == nil {
		a.log.printf("wrote %d chunks to %s ahead of the image's checks", drafted.Chunks, disk.Name)
	}
	return err
}
