package provisioner

import (
	"context"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// seams are what a simulation replaces, besides the store and the drivers:
// files, the network and chance.
type seams struct {
	acquireImage func(images.Source) download
	openRamdisk  func(name string) (*images.Ramdisk, error)
	newUID       func() string
	// beforeJob lets a seed, and not the scheduler, order jobs that are due at once.
	beforeJob func(job string)
}

// download is a hold on an image in the cache, as an *images.Lease is.
type download interface {
	Wait(ctx context.Context) (images.Pack, error)
	Progress() api.Progress
	Open() (*os.File, error)
	Release()
}

func (p *Provisioner) realSeams() *seams {
	return &seams{
		acquireImage: func(source images.Source) download { return p.cache.Acquire(source) },
		openRamdisk: func(name string) (*images.Ramdisk, error) {
			return images.OpenRamdisk(filepath.Join(p.cfg.RamdiskDir, name))
		},
		newUID:    uuid.NewString,
		beforeJob: func(string) {},
	}
}
