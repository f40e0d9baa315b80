package images

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/fetch"
	"github.com/hostd-project/hostd/images/internal/pack"
	"github.com/hostd-project/hostd/images/internal/source"
)

// A cached file is the pack, then its Pack as JSON, then the JSON's length in
// two bytes. Being one file, it appears whole or not at all.

// fill returns a source's pack, from the cache's folder or else by fetching it.
func (c *Cache) fill(ctx context.Context, from origin, entry *cacheEntry) (Pack, error) {
	log := c.config.Log.With("image", fetch.Redact(from.image))
	cached, cacheErr := loadPack(ctx, c.path(from.key))
	if ctx.Err() != nil {
		return Pack{}, ctx.Err()
	}
	if cacheErr != nil && !errors.Is(cacheErr, fs.ErrNotExist) {
		log.Warn("the cached image is unusable, and will be fetched again", "error", cacheErr)
	}
	if from.checksumFile != nil {
		// It is read each time, since a URL such as .../latest/ moves on to new images.
		var err error
		from.digest, err = c.client.Digest(ctx, from.checksumFile, from.image, from.policy)
		if cacheErr == nil && api.HasCode(err, api.CodeImageUnreachable) && ctx.Err() == nil {
			log.Warn("using the cached image, as its checksum file is unreachable", "error", err)
			return cached, nil
		}
		if err != nil {
			return Pack{}, err
		}
	}
	if cacheErr == nil && cached.Digest == from.digest.String() {
		return cached, nil
	}
	if from.digest.Algorithm() == "md5" {
		log.Warn("MD5 does not protect against a forged image; prefer SHA-256")
	}

	log.Info("fetching the image")
	staged, err := os.CreateTemp(c.config.Dir, "*"+partialSuffix)
	if err != nil {
		return Pack{}, err
	}
	defer discardFile(staged)
	format, err := c.download(ctx, from, staged, entry)
	if err != nil {
		return Pack{}, err
	}
	image, err := source.Open(staged, format, c.config.MaxVirtualBytes)
	if err != nil {
		return Pack{}, err
	}
	packed, err := c.store(ctx, from.key, image, Pack{Version: pack.Version, Format: string(format), Digest: from.digest.String()})
	if err != nil {
		return Pack{}, err
	}
	log.Info("cached the image", "format", format, "virtualSize", packed.VirtualSize, "packedSize", packed.IndexOffset)
	return packed, nil
}

func discardFile(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}

// download copies the image to a sparse file and verifies it.
func (c *Cache) download(ctx context.Context, from origin, to *os.File, entry *cacheEntry) (source.Format, error) {
	body, err := c.client.Get(ctx, from.image, from.policy, c.config.MaxDownloadBytes)
	if err != nil {
		return "", err
	}
	defer body.Close()
	entry.length.Store(body.Length)

	// The start is read alone, so that a useless download is refused at once.
	data, err := io.ReadAll(io.LimitReader(body, source.HeadSize))
	if err != nil {
		return "", err
	}
	format, err := source.Detect(data)
	if err != nil {
		return "", err
	}
	sum, buffer := from.digest.NewHash(), make([]byte, 256<<10)
	var size int64
	for ended := false; ; {
		sum.Write(data)
		if !disk.IsZero(data) {
			if _, err := to.WriteAt(data, size); err != nil {
				return "", err
			}
		}
		size = entry.fetched.Add(int64(len(data)))
		if ended {
			break
		}
		n, err := body.Read(buffer)
		if data, ended = buffer[:n], errors.Is(err, io.EOF); err != nil && !ended {
			return "", err
		}
	}
	if got := fetch.Digest(hex.EncodeToString(sum.Sum(nil))); got != from.digest {
		return "", api.Errorf(api.CodeChecksumMismatch, "the checksum of %s is %s, not %s; check the URL and the checksum",
			fetch.Redact(from.image), got, from.digest)
	}
	return format, to.Truncate(size)
}

// store packs an image durably under its key, and completes its description.
func (c *Cache) store(ctx context.Context, key string, image pack.Image, p Pack) (Pack, error) {
	file, err := os.CreateTemp(c.config.Dir, "*"+partialSuffix)
	if err != nil {
		return p, err
	}
	defer discardFile(file)
	s, err := pack.Build(ctx, file, image)
	if err != nil {
		return p, err
	}
	p.VirtualSize, p.IndexOffset, p.IndexLength, p.IndexSHA256 = s.VirtualSize, s.IndexOffset, s.IndexLength, s.IndexSHA256
	trailer, err := json.Marshal(p)
	if err != nil {
		return p, err
	}
	if _, err := file.Write(binary.BigEndian.AppendUint16(trailer, uint16(len(trailer)))); err != nil {
		return p, err
	}
	// A download that was given up must not replace the file of a later lease.
	if err := errors.Join(file.Sync(), ctx.Err()); err != nil {
		return p, err
	}
	if err := os.Rename(file.Name(), c.path(key)); err != nil {
		return p, err
	}
	dir, err := os.Open(c.config.Dir)
	if err != nil {
		return p, err
	}
	defer dir.Close()
	return p, dir.Sync()
}

// loadPack verifies a whole cached file, so that damage costs a download and not a deploy.
func loadPack(ctx context.Context, path string) (Pack, error) {
	var p Pack
	file, err := os.Open(path)
	if err != nil {
		return p, err
	}
	defer file.Close()
	end, err := file.Seek(-2, io.SeekEnd)
	if err != nil {
		return p, err
	}
	tail, err := disk.Read(file, end, 2)
	if err != nil {
		return p, err
	}
	length := int(binary.BigEndian.Uint16(tail))
	trailer, err := disk.Read(file, end-int64(length), length)
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(trailer, &p); err != nil {
		return p, err
	}
	reader, err := p.open(ctx, func(_ context.Context, offset, length int64) io.ReadCloser {
		return io.NopCloser(io.NewSectionReader(file, offset, length))
	})
	if err != nil {
		return p, err
	}
	return p, reader.Verify(ctx)
}
