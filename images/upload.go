package images

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/fetch"
)

func (c *Cache) uploadPath(id string) string { return filepath.Join(c.config.UploadDir, id+".image") }

// Upload keeps a file until RemoveUpload, and returns its digest for a Source.
// length is negative if it is not known. checksum is a digest to verify, or empty.
// Calls for one id must not overlap.
func (c *Cache) Upload(ctx context.Context, id string, from io.Reader, length int64, checksum string) (string, error) {
	if c.config.UploadDir == "" {
		return "", api.Errorf(api.CodeNotConfigured, "this cache has no folder for uploads")
	}
	if err := api.ValidateName(id); err != nil {
		return "", err
	}
	var want fetch.Digest
	if checksum != "" {
		var err error
		if want, err = fetch.ParseDigest(checksum); err != nil {
			return "", api.Errorf(api.CodeInvalid, "the checksum %v", err)
		}
	}
	digest, err := c.receive(ctx, c.uploadPath(id), from, length, want)
	if diskFull(err) {
		err = errStorageFull("the upload")
	}
	return digest, err
}

func (c *Cache) receive(ctx context.Context, path string, from io.Reader, length int64, want fetch.Digest) (string, error) {
	limit := c.config.MaxUploadBytes
	tooLarge := api.Errorf(api.CodeTooLarge, "the upload is larger than the limit of %d bytes, which hostd's --image-max-upload sets", limit)
	if length > limit {
		return "", tooLarge
	}
	if err := os.MkdirAll(c.config.UploadDir, 0o700); err != nil {
		return "", err
	}
	// Other daemons may share the folder, so nothing sweeps it. What a crash
	// leaves is overwritten by the next try, or goes with its image.
	file, err := os.OpenFile(path+partialSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer discardFile(file)
	var size int64
	sum := want.NewHash()
	for buffer, ended := make([]byte, transferBuffer), false; !ended; {
		n, err := from.Read(buffer)
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return "", api.Errorf(api.CodeInvalid, "the upload broke off after %d bytes: %v", size, err)
		}
		if size+int64(n) > limit {
			return "", tooLarge
		}
		if err := cmp.Or(ctx.Err(), writeSparse(file, buffer[:n], size)); err != nil {
			return "", err
		}
		sum.Write(buffer[:n])
		size += int64(n)
	}
	got := fetch.Digest(hex.EncodeToString(sum.Sum(nil)))
	switch {
	case size == 0:
		return "", api.Errorf(api.CodeInvalid, "the upload is empty")
	case want != "" && got != want:
		return "", api.Errorf(api.CodeChecksumMismatch, "the checksum of the upload is %s, not %s", got, want)
	}
	if err := file.Truncate(size); err != nil {
		return "", err
	}
	return got.String(), publish(ctx, file, path)
}

// RemoveUpload deletes an uploaded file, if there is one.
func (c *Cache) RemoveUpload(id string) error {
	if err := api.ValidateName(id); err != nil || c.config.UploadDir == "" {
		return err
	}
	for _, path := range []string{c.uploadPath(id) + partialSuffix, c.uploadPath(id)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
