package agent

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// The draft here has other data than the pack that claims to come from it, which shows whether a write left it in place.
func TestOnlyTheNextWriteOfThatDiskUsesADraft(t *testing.T) {
	first, second := api.DiskHints{Serial: "S0"}, api.DiskHints{Serial: "S1"}
	for name, test := range map[string]struct {
		between agentapi.Job
		disk    int
		kept    bool
	}{
		"after a selection": {agentapi.Job{Kind: agentapi.JobSelectDisk, Hints: first}, 0, true},
		"after a wipe":      {agentapi.Job{Kind: agentapi.JobWipe, Cleaning: api.CleanMetadata}, 0, false},
		"after a write":     {agentapi.Job{Kind: agentapi.JobWrite, Hints: second}, 0, false},
		"on another disk":   {agentapi.Job{Kind: agentapi.JobSelectDisk, Hints: second}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			d, machine, image := newDaemon(t), newMachine(t, gib, gib), noise(3<<20)
			other := d.offer(bytes.Repeat([]byte{1}, len(image)))
			file, err := d.lease.Open()
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			d.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == agentapi.PathDraft { // the first of three entries, and the first of three like frames
					_, _ = io.Copy(w, io.MultiReader(io.NewSectionReader(file, other.IndexOffset, other.IndexLength/3), io.NewSectionReader(file, 0, other.IndexOffset/3)))
				}
				return r.URL.Path == agentapi.PathDraft
			}
			pack := d.offer(image)
			pack.Draft, test.between.Image = "draft", pack
			start(t, Options{Boot: d.boot(), Machine: machine})
			for i, job := range []agentapi.Job{
				{Kind: agentapi.JobWriteAhead, Hints: first, Draft: &images.Draft{ID: pack.Draft, VirtualSize: pack.VirtualSize}},
				test.between,
				{Kind: agentapi.JobWrite, Hints: api.DiskHints{Serial: fmt.Sprint("S", test.disk)}, Image: pack},
			} {
				job.ID = fmt.Sprint(i)
				if r := d.order(job); r.Error != nil {
					t.Fatalf("%s: %v", job.Kind, r.Error)
				}
			}
			want := image
			if test.kept {
				copy(want[64<<10:1<<20], bytes.Repeat([]byte{1}, 1<<20))
			}
			if diskStart(t, machine, test.disk, len(want)) != string(want) {
				t.Errorf("the disk is wrong, where the draft's chunk being kept should be %v", test.kept)
			}
		})
	}
}
