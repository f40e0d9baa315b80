package images

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/pack"
)

// Verify waits for the image, and checks every chunk of the cached file. If it finds damage,
// the error is transient, and the next Acquire fetches the image again.
func (l *Lease) Verify(ctx context.Context) error {
	if _, err := l.Wait(ctx); err != nil {
		return err
	}
	// Hosts that ask together share one reading.
	e, asked := l.entry, time.Now()
	e.verifying.Lock()
	defer e.verifying.Unlock()
	if e.verifiedAt.After(asked) {
		return nil
	}
	err := l.read(ctx, func(reader *pack.Reader) error { return reader.Verify(ctx) })
	if err == nil {
		e.verifiedAt = time.Now()
	}
	return err
}

var errCacheDamaged = api.Errorf(api.CodeUnavailable, "the cached image is damaged, and will be downloaded again")

// read lends out the packed file. use returns only failures to read it, which count as damage.
func (l *Lease) read(ctx context.Context, use func(*pack.Reader) error) error {
	c, e := l.cache, l.entry
	if e.damaged.Load() {
		return errCacheDamaged
	}
	file, err := l.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := e.pack.openFile(ctx, file)
	if err == nil {
		err = use(reader)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	// The file stays until it is replaced, since other hosts may be past the damage.
	c.mu.Lock()
	defer c.mu.Unlock()
	e.damaged.Store(true)
	c.suspect[e.key] = true
	c.forget(e)
	return errCacheDamaged
}
