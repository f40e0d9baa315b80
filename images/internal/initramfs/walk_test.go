package initramfs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestTheLimitIsNotTakenForTheEnd(t *testing.T) {
	zeros := &bounded{t.Context(), bytes.NewReader(make([]byte, 1<<20)), 64 << 10}
	if _, err := archives(t.Context(), bufio.NewReader(zeros), nil); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v, and what follows the padding was not read", err)
	}
}

func TestLZ4OfSeveralBlocksAndStreams(t *testing.T) {
	piece := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(piece)
	data := bytes.Repeat(piece, 9000)
	var packed bytes.Buffer
	w := lz4.NewWriter(&packed)
	expect.NoError(t, w.Apply(lz4.LegacyOption(true)))
	_, err := w.Write(data)
	expect.NoError(t, errors.Join(err, w.Close()))
	got, err := io.ReadAll(&lz4Reader{from: bytes.NewReader(bytes.Repeat(packed.Bytes(), 2)), block: make([]byte, lz4BlockBytes)})
	if err != nil || !bytes.Equal(got, bytes.Repeat(data, 2)) {
		t.Errorf("got %d other bytes, and %v", len(got), err)
	}
}
