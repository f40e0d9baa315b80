package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/grub"
)

// fakeKexec is a disk with one filesystem. It notes what the agent does to it.
type fakeKexec struct {
	files fstest.MapFS
	did   []string
}

func (*fakeKexec) CheckKexec() error { return nil }

func (f *fakeKexec) Volumes(api.Disk) ([]grub.Volume, func() error, error) {
	f.did = append(f.did, "mount")
	unmount := func() error {
		f.did = append(f.did, "unmount")
		return nil
	}
	return []grub.Volume{{Partition: 1, Mount: func() (fs.FS, error) { return f.files, nil }}}, unmount, nil
}

func (f *fakeKexec) LoadKernel(kernel, initrd func(io.Writer) error, commandLine string) error {
	var k, i bytes.Buffer
	err := errors.Join(kernel(&k), initrd(&i))
	if err == nil {
		f.did = append(f.did, k.String(), i.String(), commandLine)
	}
	return err
}

func TestKexec(t *testing.T) {
	const ticket = "a-ticket"
	loads := []string{"mount", "kernel", "ucode\x00\x00\x00initrd", "BOOT_IMAGE=/k ro", "unmount"}
	for name, c := range map[string]struct {
		initrd, mbr string
		// then is a job that follows the kexec's, and answer is the daemon's status.
		then    agentapi.JobKind
		answer  int
		refusal string
		did     []string
		failure string
		want    error
	}{
		"yes":                {answer: http.StatusNoContent, did: loads, want: ErrStartOS},
		"no":                 {answer: http.StatusGone, did: loads, want: ErrBootOver},
		"a missing initrd":   {initrd: "/gone", answer: http.StatusGone, did: []string{"mount", "unmount"}, failure: "/gone on partition 1", want: ErrBootOver},
		"another job":        {then: agentapi.JobInspect, want: ErrBootOver},
		"another bootloader": {mbr: "LILO", refusal: "does not hold GRUB", want: ErrBootOver},
	} {
		t.Run(name, func(t *testing.T) {
			d, machine, image := newDaemon(t), newMachine(t, 8*gib), noise(1<<20)
			machine.inventory.BootMode = api.BootLegacy
			copy(image[384:], cmp.Or(c.mbr, "GRUB"))
			kexec := &fakeKexec{files: fstest.MapFS{
				"grub/grub.cfg": {Data: []byte("linux /k ro; initrd /u " + cmp.Or(c.initrd, "/i") + "; boot")},
				"k":             {Data: []byte("kernel")}, "u": {Data: []byte("ucode")}, "i": {Data: []byte("initrd")},
			}}
			wait := start(t, Options{Boot: d.boot(), Machine: machine, Kexec: kexec})
			offer := func(id string) *api.Error {
				return d.order(agentapi.Job{ID: id, Kind: agentapi.JobKexec, Ticket: ticket}).Error
			}
			wantFailure(t, offer("1"), api.CodeUnsupported, "did not write the OS")
			if r := d.order(agentapi.Job{ID: "2", Kind: agentapi.JobWrite, Image: d.offer(image)}); r.Error != nil {
				t.Fatal(r.Error)
			}
			if err := offer("3"); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Message, c.refusal) {
				t.Fatalf("the job gave %v, want %q", err, c.refusal)
			}
			if c.then != "" {
				d.order(agentapi.Job{ID: "4", Kind: c.then})
			}
			if kexec.did != nil {
				t.Fatalf("before its boot was over, the agent did %q", kexec.did)
			}

			// The daemon ends the boot, and is then away for the first call.
			var calls []agentapi.Loaded
			d.update(func() {
				d.intercept = func(w http.ResponseWriter, r *http.Request) bool {
					status := http.StatusGone
					if r.URL.Path == agentapi.PathKexec && r.Header.Get("Authorization") == "Bearer "+ticket {
						var loaded agentapi.Loaded
						_ = json.NewDecoder(r.Body).Decode(&loaded)
						if calls, status = append(calls, loaded), c.answer; len(calls) == 1 {
							status = http.StatusServiceUnavailable
						}
					}
					w.WriteHeader(status)
					return true
				}
			})
			d.server.CloseClientConnections()
			if err := wait(); !errors.Is(err, c.want) || !slices.Equal(kexec.did, c.did) {
				t.Errorf("the agent did %q and ended with %v, want %q and %v", kexec.did, err, c.did, c.want)
			}
			if c.answer != 0 && (len(calls) != 2 || (calls[1].Failure == "") != (c.failure == "") || !strings.Contains(calls[1].Failure, c.failure)) {
				t.Errorf("the agent said %+v, want the failure %q twice", calls, c.failure)
			}
		})
	}
}
