package redfish

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/textproto"

	"github.com/hostd-project/hostd/drivers"
)

// upload is a request's body that is never held in memory, has a known length, and can be sent again after a new login.
type upload struct {
	contentType string
	pieces      []*io.SectionReader
}

func (u *upload) size() (total int64) {
	for _, piece := range u.pieces {
		total += piece.Size()
	}
	return total
}

func (u *upload) ReadAt(p []byte, offset int64) (read int, err error) {
	for _, piece := range u.pieces {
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

// formField is a part of a form that is sent as JSON.
type formField struct {
	name  string
	value any
}

// newForm puts the file last, as BMCs need the parameters first.
func newForm(file drivers.FirmwareFile, fields ...formField) (*upload, error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for _, f := range fields {
		part, err := form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {`form-data; name="` + f.name + `"`}, "Content-Type": {"application/json"},
		})
		if err == nil {
			err = json.NewEncoder(part).Encode(f.value)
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
	return &upload{form.FormDataContentType(), []*io.SectionReader{
		io.NewSectionReader(whole, 0, head), file.Contents, io.NewSectionReader(whole, head, whole.Size()-head),
	}}, err
}
