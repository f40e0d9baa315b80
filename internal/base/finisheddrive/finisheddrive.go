// Package finisheddrive checks and unpacks the gzipped config drives that clients make themselves.
package finisheddrive

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/hostd-project/hostd/api"
)

const (
	// maxSize bounds a drive once it is unpacked. It is Ironic's limit.
	maxSize     = 64 << 20
	maxTogether = 1 << 30
)

// Check unpacks the drives of one request, skipping empty ones, and keeps nothing.
// That can take seconds, so call it before the request's transaction.
func Check(drives ...[]byte) error {
	var total int64
	for _, drive := range drives {
		if len(drive) == 0 {
			continue
		}
		size, err := gunzip(io.Discard, drive)
		if err != nil {
			return err
		}
		if total += size; total > maxTogether {
			return api.Errorf(api.CodeTooLarge, "the finished config drives of one request can unpack to %d GiB together", maxTogether>>30)
		}
	}
	return nil
}

// Unpack returns a drive's filesystem, with capacity to pad it to a whole MiB.
// It measures the drive first, since a buffer that grew would take several times its size.
func Unpack(drive []byte) ([]byte, error) {
	size, err := gunzip(io.Discard, drive)
	if err != nil {
		return nil, err
	}
	unpacked := bytes.NewBuffer(make([]byte, 0, size+1<<20))
	_, err = gunzip(unpacked, drive)
	return unpacked.Bytes(), err
}

func gunzip(w io.Writer, drive []byte) (size int64, _ error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(drive))
	if err == nil {
		size, err = io.Copy(w, io.LimitReader(unpacked, maxSize+1))
	}
	switch {
	case err != nil:
		return 0, api.Errorf(api.CodeInvalid, "the finished config drive is not a whole gzip file: %v", err)
	case size == 0:
		return 0, api.Errorf(api.CodeInvalid, "the finished config drive unpacks to nothing")
	case size > maxSize:
		return 0, api.Errorf(api.CodeTooLarge, "the finished config drive unpacks to more than the limit of %d MiB", maxSize>>20)
	}
	return size, nil
}
