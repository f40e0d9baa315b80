package images

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/fetch"
)

const transferBuffer = 256 << 10

// transfer reads an image's bytes as published: first those that its file
// holds already, then the rest from the server, which it adds to the file. In
// place of io.EOF it returns an error if the checksum is wrong.
type transfer struct {
	ctx   context.Context
	from  origin
	entry *cacheEntry
	file  *os.File
	// kept is what the file held at the start. body is nil for an upload.
	kept, offset int64
	body         *fetch.Body
	sum          hash.Hash
	// err is what ended the reading. It is kept because a decompressor may report another error in its place.
	err error
}

// resumeNote is stored beside an unfinished download. Neither is synced, as
// the checksum catches whatever a crash does to them. With no checksum they are not used.
type resumeNote struct {
	Digest    fetch.Digest `json:"digest"`
	Validator string       `json:"validator"`
}

func (c *Cache) downloadPaths(key string) (data, note string) {
	base := filepath.Join(c.config.Dir, key)
	return base + downloadSuffix, base + noteSuffix
}

func (c *Cache) dropDownload(key string) {
	data, note := c.downloadPaths(key)
	os.Remove(data)
	os.Remove(note)
}

func (c *Cache) openTransfer(ctx context.Context, session *fetch.Session, from origin, entry *cacheEntry) (_ *transfer, err error) {
	t := &transfer{ctx: ctx, from: from, entry: entry, sum: from.digest.NewHash()}
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if from.upload != "" {
		if t.file, err = os.Open(c.uploadPath(from.upload)); errors.Is(err, fs.ErrNotExist) {
			return nil, api.Errorf(api.CodeImageInvalid, "the uploaded file is gone: its image was deleted, or the folder of uploads was not restored")
		} else if err != nil {
			return nil, err
		}
		t.kept, err = t.file.Seek(0, io.SeekEnd)
		entry.length.Store(t.kept)
		return t, err
	}

	dataPath, notePath := c.downloadPaths(from.key)
	var note resumeNote
	if text, err := os.ReadFile(notePath); err == nil && json.Unmarshal(text, &note) == nil && note.Digest == from.digest && from.digest != "" {
		if info, err := os.Stat(dataPath); err == nil {
			t.kept = info.Size()
		}
	}
	position := fetch.Position{Offset: t.kept, Validator: note.Validator}
	if t.body, err = session.Get(ctx, session.Location(from.digest), position, c.config.MaxDownloadBytes); err != nil {
		return nil, err
	}
	entry.length.Store(t.body.Length)
	if t.file, err = os.OpenFile(dataPath, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	text, err := json.Marshal(resumeNote{from.digest, t.body.Validator})
	return t, errors.Join(err, t.file.Truncate(t.kept), os.WriteFile(notePath, text, 0o600))
}

func (t *transfer) Read(p []byte) (n int, err error) {
	if t.err == nil {
		n, t.err = t.next(p)
		t.sum.Write(p[:n])
		t.offset += int64(n)
		t.entry.fetched.Store(max(t.offset, t.kept))
		if errors.Is(t.err, io.EOF) {
			t.err = t.finish()
		}
	}
	return n, t.err
}

func (t *transfer) next(p []byte) (int, error) {
	switch {
	case t.ctx.Err() != nil:
		return 0, t.ctx.Err()
	case t.offset < t.kept:
		return t.file.ReadAt(p[:min(int64(len(p)), t.kept-t.offset)], t.offset)
	case t.body == nil:
		return 0, io.EOF
	}
	n, err := t.body.Read(p)
	if err := writeSparse(t.file, p[:n], t.offset); err != nil {
		return 0, err
	}
	return n, err
}

func (t *transfer) finish() error {
	switch got := fetch.Digest(hex.EncodeToString(t.sum.Sum(nil))); {
	case got == t.from.digest:
	case t.from.digest == "" && t.body.Spliced:
		return fetch.ErrStartOver
	case t.from.digest == "":
		t.from.digest = got
	case t.from.unverified:
		return api.Errorf(api.CodeChecksumMismatch, "%s has changed since its first download, from %s to %s, and hostd no longer has that file; "+
			"put it back, or start again to take the new one", t.from.name, t.from.digest, got)
	default:
		return api.Errorf(api.CodeChecksumMismatch,
			"the checksum of %s is %s, not %s; it must cover the file as published, compressed or not", t.from.name, got, t.from.digest)
	}
	if t.body != nil {
		if err := t.file.Truncate(t.offset); err != nil {
			return err
		}
	}
	return io.EOF
}

// drain reads the rest, and returns nil if all of it was right.
func (t *transfer) drain() error {
	_, err := io.Copy(io.Discard, t)
	return err
}

// pieced reports whether the bytes came over more than one connection.
func (t *transfer) pieced() bool { return t.body != nil && t.body.Resumed }

func (t *transfer) close() {
	if t.body != nil {
		t.body.Close()
	}
	if t.file != nil {
		t.file.Close()
	}
}

// writeSparse leaves zeros unwritten. The caller sets the file's length at the end.
func writeSparse(file *os.File, data []byte, offset int64) error {
	if disk.IsZero(data) {
		return nil
	}
	_, err := file.WriteAt(data, offset)
	return err
}
