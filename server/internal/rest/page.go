package rest

import (
	"bufio"
	"bytes"
	"io"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// page is a reply that reads as an api.List. It is written an item at a time, so that a host's last encoding can be used again.
type page[T any] struct {
	from   provisioner.Page[T]
	who    access.Caller
	redact access.Redactor[T]
	hosts  *encodedHosts
}

func (p page[T]) writeJSON(w io.Writer) error {
	// The items go into the brackets of an empty list, which has whatever other fields a list has.
	empty, err := encode(&api.List[T]{Items: []T{}, Next: p.from.Next, Version: p.from.Version})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, min(p.from.Len+1, 128)<<10) // Flush reports a write that failed
	end, comma := bytes.IndexByte(empty, ']'), ""
	_, _ = out.Write(empty[:end])
	var item T
	for i := range p.from.Len {
		if item = p.from.Item(i); !p.redact(p.who, &item) {
			continue
		}
		text, err := p.encodeItem(&item)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(comma)
		_, _ = out.Write(text)
		comma = ","
	}
	_, _ = out.Write(append(empty[end:], '\n'))
	return out.Flush()
}

func (p page[T]) encodeItem(item *T) ([]byte, error) {
	if host, ok := any(item).(*api.Host); ok {
		return p.hosts.encode(p.who, host)
	}
	return encode(item)
}

// encode is huma's JSON, without its final newline.
func encode[T any](value *T) ([]byte, error) {
	var text bytes.Buffer
	err := huma.DefaultJSONFormat.Marshal(&text, value)
	return bytes.TrimSpace(text.Bytes()), err
}

// jsonFormat is huma's own, except that a page writes itself.
var jsonFormat = huma.Format{
	Unmarshal: huma.DefaultJSONFormat.Unmarshal,
	Marshal: func(w io.Writer, body any) error {
		if p, ok := body.(interface{ writeJSON(io.Writer) error }); ok {
			return p.writeJSON(w)
		}
		return huma.DefaultJSONFormat.Marshal(w, body)
	},
}
