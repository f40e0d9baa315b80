package disk

import (
	"io"
	"os"
)

// WriteBehind returns a writer to an empty file that sends the data on to the
// disk as it goes, so that a final Sync has little left to wait for.
func WriteBehind(file *os.File) io.Writer { return &behind{file: file} }

type behind struct {
	file          *os.File
	written, sent int64
}

func (b *behind) Write(p []byte) (int, error) {
	const batch = 8 << 20
	n, err := b.file.Write(p)
	if b.written += int64(n); b.written-b.sent >= 2*batch {
		startWriteback(b.file, b.sent, batch)
		b.sent += batch
	}
	return n, err
}
