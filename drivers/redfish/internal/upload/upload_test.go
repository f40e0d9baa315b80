package upload

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestBodyReadsAsItsPieces(t *testing.T) {
	var u Body
	for _, piece := range []string{"head ", "", "the file", " tail"} {
		u.pieces = append(u.pieces, io.NewSectionReader(strings.NewReader(piece), 0, int64(len(piece))))
	}
	expect.NoError(t, iotest.TestReader(io.NewSectionReader(&u, 0, u.Size()), []byte("head the file tail")))
}
