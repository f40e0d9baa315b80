package images

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/fetch"
	"github.com/hostd-project/hostd/internal/base/atomicfile"
)

// A cached file is the pack, then its Pack as JSON, then the JSON's length in
// two bytes. Being one file, it appears whole or not at all.

// fill returns a source's pack, from the cache's folder or else by fetching it.
func (c *Cache) fill(ctx context.Context, from origin, entry *cacheEntry) (Pack, error) {
	log := c.config.Log.With("image", from.name)
	cached, cacheErr := c.loadPack(ctx, from)
	if ctx.Err() != nil {
		return Pack{}, ctx.Err()
	}
	if cacheErr != nil && !errors.Is(cacheErr, fs.ErrNotExist) {
		log.Warn("the cached image is unusable, and will be fetched again", "error", cacheErr)
	}
	usable := cacheErr == nil && cached.VirtualSize <= c.config.MaxVirtualBytes
	var session *fetch.Session
	if from.image != nil {
		session = c.client.Session(from.image, from.login, from.policy)
	}
	// The digest is looked up each time, since .../latest/ and a tag move on to new images.
	var err error
	if from.checksumFile != nil {
		from.digest, err = session.Digest(ctx, from.checksumFile)
	} else if from.digest == "" && !from.unverified {
		from.digest, err = session.Resolve(ctx, from.arch)
	}
	switch {
	case usable && api.HasCode(err, api.CodeImageUnreachable) && ctx.Err() == nil:
		log.Warn("using the cached image, as its checksum cannot be looked up", "error", err)
		return cached, nil
	case err != nil:
		return Pack{}, err
	case usable && (from.digest == "" || cached.Digest == from.digest.String()):
		return cached, nil
	case from.digest.Algorithm() == "md5":
		log.Warn("MD5 does not protect against a forged image; prefer SHA-256")
	}

	log.Info("fetching the image")
	packed, err := c.build(ctx, session, from, entry)
	if errors.Is(err, fetch.ErrStartOver) || (diskFull(err) && c.evict(0)) {
		log.Warn("fetching the image once more", "error", err)
		packed, err = c.build(ctx, session, from, entry)
	}
	if diskFull(err) {
		return Pack{}, errStorageFull(from.name)
	} else if err != nil {
		return Pack{}, err
	}
	log.Info("cached the image", "format", packed.Format, "virtualSize", packed.VirtualSize, "packedSize", packed.IndexOffset)
	c.evict(c.config.MaxBytes)
	return packed, nil
}

// build fetches and packs an image. It keeps an unfinished download only if that is worth resuming.
func (c *Cache) build(ctx context.Context, session *fetch.Session, from origin, entry *cacheEntry) (_ Pack, err error) {
	defer func() {
		interrupted := ctx.Err() != nil || api.HasCode(err, api.CodeImageUnreachable)
		if err == nil || !interrupted || errors.Is(err, fetch.ErrStartOver) || from.digest == "" {
			c.dropDownload(from.key)
		}
	}()
	t, err := c.openTransfer(ctx, session, from, entry)
	if err != nil {
		return Pack{}, err
	}
	defer t.close()
	spill, err := os.CreateTemp(c.config.Dir, "*"+partialSuffix)
	if err != nil {
		return Pack{}, err
	}
	defer discardFile(spill)
	packer := &packer{entry: entry}
	if packer.file, err = os.CreateTemp(c.config.Dir, "*"+partialSuffix); err != nil {
		return Pack{}, err
	}
	defer packer.close()
	image, p, err := c.unpack(t, spill, packer)
	if t.pieced() && (api.HasCode(err, api.CodeChecksumMismatch) || api.HasCode(err, api.CodeImageInvalid)) {
		// The pieces may be of two files, or a crash may have spoiled the first.
		return Pack{}, fetch.ErrStartOver
	} else if err != nil {
		return Pack{}, err
	}
	s, err := packer.finish(ctx, image)
	if err != nil {
		return Pack{}, err
	}
	p.VirtualSize, p.IndexOffset, p.IndexLength, p.IndexSHA256 = s.VirtualSize, s.IndexOffset, s.IndexLength, s.IndexSHA256
	if draft := entry.draft.Load(); draft.offered() {
		p.Draft = draft.ID
	}
	return p, storePack(ctx, packer.file, p, c.path(from.key))
}

func discardFile(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}

// storePack ends a packed file with its description, and publishes it.
func storePack(ctx context.Context, file *os.File, p Pack, path string) error {
	trailer, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if _, err := file.Write(binary.BigEndian.AppendUint16(trailer, uint16(len(trailer)))); err != nil {
		return err
	}
	return publish(ctx, file, path)
}

// publish gives a finished file its name, durably, unless the work was given up.
func publish(ctx context.Context, file *os.File, path string) error {
	if err := errors.Join(file.Sync(), ctx.Err()); err != nil {
		return err
	}
	return atomicfile.Rename(file.Name(), path)
}

// loadPack verifies a cached file's index and, unless the source trusts the cache, its chunks.
func (c *Cache) loadPack(ctx context.Context, from origin) (Pack, error) {
	var p Pack
	file, err := os.Open(c.path(from.key))
	if err != nil {
		return p, err
	}
	defer file.Close()
	end, err := file.Seek(-2, io.SeekEnd)
	if err != nil {
		return p, err
	}
	var length uint16
	if err := binary.Read(file, binary.BigEndian, &length); err != nil {
		return p, err
	}
	trailer, err := disk.Read(file, end-int64(length), int(length))
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(trailer, &p); err != nil {
		return p, err
	}
	reader, err := p.openFile(ctx, file)
	if err != nil || from.trustCache {
		return p, err
	}
	return p, reader.Verify(ctx)
}
