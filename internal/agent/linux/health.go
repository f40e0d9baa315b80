//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/smart"
)

// healthWait is how long a job waits for the drives, which are all asked at once. A working one takes far less.
const healthWait = 3 * time.Second

// errNotAsked marks a disk that has no health to report, such as a virtual one.
var errNotAsked = errors.New("the disk cannot be asked")

// healthReader asks drives for their health. A command to a drive cannot be called back, so one
// that hangs is left behind. That drive is neither asked again nor waited for until it has answered.
type healthReader struct {
	ask func(api.Disk) (api.DiskHealth, error)
	log *console
	// asking has the names of the disks that have a query under way.
	asking sync.Map
}

func (r *healthReader) read(ctx context.Context, disks []api.Disk) (found []api.DiskHealth) {
	ctx, cancel := context.WithTimeout(ctx, healthWait)
	defer cancel()
	answers := make([]chan *api.DiskHealth, len(disks))
	for i, disk := range disks {
		if _, hung := r.asking.LoadOrStore(disk.Name, true); !hung {
			answers[i] = make(chan *api.DiskHealth, 1)
			go func() { answers[i] <- r.query(disk) }()
		}
	}
	for i, disk := range disks {
		d := &api.DiskHealth{Problem: fmt.Sprintf("it did not answer within %s", healthWait)}
		switch {
		case len(answers[i]) > 0: // even if another has used up the time
			d = <-answers[i]
		case answers[i] != nil:
			select {
			case d = <-answers[i]:
			case <-ctx.Done():
			}
		}
		if d != nil {
			d.Name, d.Serial, d.Source = disk.Name, disk.Serial, api.InspectAgent
			found = append(found, *d)
		}
	}
	return found
}

// query returns nil for a drive that does not tell.
func (r *healthReader) query(disk api.Disk) (answer *api.DiskHealth) {
	defer r.asking.Delete(disk.Name)
	r.log.survive("reading a drive's health", func() {
		if d, err := r.ask(disk); err == nil {
			answer = &d
		} else if !errors.Is(err, errNotAsked) {
			r.log.printf("%s does not tell its health: %v", disk.Name, err)
		}
	})
	return answer
}

// askDrive picks the commands that a disk understands. USB bridges are left alone, since some hang on any but the plainest.
func (m *machine) askDrive(disk api.Disk) (api.DiskHealth, error) {
	device := m.sys.deviceOf(path.Base(disk.Name))
	if controller := path.Base(device); strings.HasPrefix(controller, "nvme") {
		return smart.NVMe(m.namespaces.admin(controller))
	}
	if disk.HCTL == "" || disk.Removable {
		return api.DiskHealth{}, errNotAsked
	}
	f, err := os.Open(m.sys.path(disk.Name))
	if err != nil {
		return api.DiskHealth{}, err
	}
	defer f.Close()
	if disk.Vendor == "ATA" {
		return smart.ATA(smart.Open(f), disk.Rotational)
	}
	return smart.SCSI(smart.Open(f))
}

// Survey implements agent.Surveyor.
func (m *machine) Survey(ctx context.Context, inv *api.Inventory) {
	inv.DiskHealth, inv.Neighbours = m.health.read(ctx, inv.Disks), m.neighbours.list()
}

// AwaitNeighbours implements agent.Surveyor.
func (m *machine) AwaitNeighbours(ctx context.Context) { m.neighbours.await(ctx) }
