package store

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A backup is one line of text, then a gzip stream of frames. Each frame is a
// head and then its key and value. The last is a trailer, followed by the SHA-256
// of the line and the frames. Numbers are big-endian.
const (
	backupMagic   = "hostd backup "
	backupLine    = backupMagic + "%d, store format %d\n"
	backupVersion = 1
	endMarker     = 0xff
	// maxFrame is far above anything that is stored.
	maxFrame = 256 << 20
)

type frameHead struct {
	Table      uint8
	Key, Value uint32
}

type trailer struct {
	Revision uint64
	Unix     int64
}

// Backup describes a backup that has been read to its end.
type Backup struct {
	Format   int
	Revision uint64
	TakenAt  time.Time
}

// WriteBackup writes a snapshot of s. Commits may wait for it, so w should be a local file.
func WriteBackup(ctx context.Context, s Store, w io.Writer) error {
	return writeBackup(ctx, s, Format, w)
}

func writeBackup(ctx context.Context, s Store, format int, w io.Writer) error {
	sum := sha256.New()
	if _, err := fmt.Fprintf(io.MultiWriter(w, sum), backupLine, backupVersion, format); err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	out := io.MultiWriter(packed, sum)
	takenAt := time.Now()
	revision, err := s.Snapshot(ctx, func(e Write) error {
		if len(e.Key)+len(e.Value) > maxFrame {
			return fmt.Errorf("%q is too large for a backup", e.Key)
		}
		head := frameHead{uint8(e.Table), uint32(len(e.Key)), uint32(len(e.Value))} //nolint:gosec // checked above
		return writeAll(out, head, []byte(e.Key), e.Value)
	})
	if err == nil {
		err = writeAll(out, frameHead{Table: endMarker}, trailer{revision, takenAt.Unix()})
	}
	if err != nil {
		return err
	}
	return errors.Join(writeAll(packed, sum.Sum(nil)), packed.Close())
}

func writeAll(w io.Writer, parts ...any) error {
	for _, part := range parts {
		if err := binary.Write(w, binary.BigEndian, part); err != nil {
			return err
		}
	}
	return nil
}

// LooksLikeBackup reports whether r starts as a backup does.
func LooksLikeBackup(r io.Reader) bool {
	start, _ := io.ReadAll(io.LimitReader(r, int64(len(backupMagic))))
	return string(start) == backupMagic
}

// VerifyBackup reads a backup of any store format to its end.
func VerifyBackup(r io.Reader) (Backup, error) {
	return readBackup(r, func(int) error { return nil }, func(int, Write) error { return nil })
}

// readBackup visits entries before their checksum is known, so the caller must be able to drop them.
func readBackup(r io.Reader, accept func(format int) error, visit func(format int, e Write) error) (b Backup, err error) {
	in := bufio.NewReader(r)
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return b, err
	}
	var version int
	switch _, err := fmt.Sscanf(string(line), backupLine, &version, &b.Format); {
	case version > backupVersion:
		return b, fmt.Errorf("the backup has version %d and this program reads version %d; use the release that wrote it, or a later one",
			version, backupVersion)
	case err != nil:
		return b, errors.New("this is not a backup; `hostctl backup FILE` makes one")
	}
	if err := accept(b.Format); err != nil {
		return b, err
	}
	sum := sha256.New()
	sum.Write(line)
	packed, err := gzip.NewReader(in)
	if err != nil {
		return b, badBackup(err)
	}
	frames := io.TeeReader(packed, sum)
	for {
		e, more, err := readFrame(frames)
		if err != nil {
			return b, badBackup(err)
		}
		if !more {
			break
		}
		if err := visit(b.Format, e); err != nil {
			return b, err
		}
	}
	var end trailer
	if err := binary.Read(frames, binary.BigEndian, &end); err != nil {
		return b, badBackup(err)
	}
	switch rest, err := io.ReadAll(io.LimitReader(packed, sha256.Size+1)); {
	case err != nil:
		return b, badBackup(err)
	case !bytes.Equal(rest, sum.Sum(nil)):
		return b, badBackup(errors.New("its checksum does not match"))
	}
	b.Revision, b.TakenAt = end.Revision, time.Unix(end.Unix, 0).UTC()
	return b, nil
}

func readFrame(r io.Reader) (e Write, more bool, err error) {
	var head frameHead
	if err := binary.Read(r, binary.BigEndian, &head); err != nil || head.Table == endMarker {
		return e, false, err
	}
	size := int64(head.Key) + int64(head.Value)
	if Table(head.Table) > Records || head.Key == 0 || size > maxFrame {
		return e, false, errors.New("an entry makes no sense")
	}
	var data bytes.Buffer // it grows only with what is really there
	if _, err := io.CopyN(&data, r, size); err != nil {
		return e, false, err
	}
	return Write{Table: Table(head.Table), Key: string(data.Bytes()[:head.Key]), Value: data.Bytes()[head.Key:]}, true, nil
}

func badBackup(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it is cut short")
	}
	return fmt.Errorf("the backup is damaged (%w); use another copy", cause)
}
