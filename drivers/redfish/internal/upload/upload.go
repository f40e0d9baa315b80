// Package upload makes the body of a request that carries a firmware file.
package upload

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/textproto"

	"github.com/hostd-project/hostd/drivers"
)

// Body is a request's body that is never held in memory, has a known length, and can be sent again after a new login.
type Body struct {
	ContentType string
	pieces      []*io.SectionReader
}

// Size is the length in bytes.
func (b *Body) Size() (total int64) {
	for _, piece := range b.pieces {
		total += piece.Size()
	}
	return total
}

// ReadAt reads the pieces as if they were one.
func (b *Body) ReadAt(p []byte, offset int64) (read int, err error) {
	for _, piece := range b.pieces {
		if want := min(int64(len(p)-read), piece.Size()-offset); want > 0 {
			n, err := piece.ReadAt(p[read:read+int(want)], offset)
			if read += n; int64(n) < want {
				return read, err
			}
		}
		offset = max(0, offset-piece.Size())
	}
	if read < len(p) {
		return read, io.EOF
	}
	return read, nil
}

// Plain is the file and nothing else.
func Plain(file drivers.FirmwareFile) *Body {
	return &Body{"application/octet-stream", []*io.SectionReader{file.Contents}}
}

// Field is a part of a form that is sent as JSON.
type Field struct {
	Name  string
	Value any
}

// Form puts the file last, as BMCs need the parameters first.
func Form(file drivers.FirmwareFile, fields ...Field) (*Body, error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for _, f := range fields {
		part, err := form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {`form-data; name="` + f.Name + `"`}, "Content-Type": {"application/json"},
		})
		if err == nil {
			err = json.NewEncoder(part).Encode(f.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := form.CreateFormFile("UpdateFile", file.Name); err != nil {
		return nil, err
	}
	head := int64(frame.Len())
	err := form.Close()
	whole := bytes.NewReader(frame.Bytes())
	return &Body{form.FormDataContentType(), []*io.SectionReader{
		io.NewSectionReader(whole, 0, head), file.Contents, io.NewSectionReader(whole, head, whole.Size()-head),
	}}, err
}
