package rest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/quickjson"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// page is a reply that reads as an api.List. It makes and encodes one item at a time, which is
// several times as fast as making a list of large items and handing that to encoding/json.
type page[T any] struct {
	from   provisioner.Page[T]
	who    access.Caller
	redact access.Redactor[T]
}

// Schema implements huma.SchemaProvider.
func (page[T]) Schema(r huma.Registry) *huma.Schema {
	return r.Schema(reflect.TypeFor[api.List[T]](), true, "")
}

// A long page is encoded in parts, each on a core of its own.
const maxParts, leastPart = 4, 200

var partBuffers = sync.Pool{New: func() any { return new(quickjson.Buffer) }}

// encodePart appends the items in a range that the caller may see, each after a comma.
func (p page[T]) encodePart(b *quickjson.Buffer, from, to int) {
	var item T
	for i := from; i < to; i++ {
		if item = p.from.Item(i); p.redact(p.who, &item) {
			b.Bytes = append(b.Bytes, ',')
			quickjson.Encode(b, &item)
		}
	}
}

// encodeParts leaves a panic to the request's goroutine, where it ends only that request.
func (p page[T]) encodeParts(parts []*quickjson.Buffer) {
	var encoding sync.WaitGroup
	panics := make(chan string, len(parts))
	for i, b := range parts {
		encoding.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panics <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
			}()
			p.encodePart(b, p.from.Len*i/len(parts), p.from.Len*(i+1)/len(parts))
		})
	}
	if encoding.Wait(); len(panics) > 0 {
		panic(<-panics)
	}
}

func (p page[T]) writeJSON(w io.Writer) error {
	parts := make([]*quickjson.Buffer, min(1+p.from.Len/leastPart, runtime.GOMAXPROCS(0), maxParts))
	for i := range parts {
		parts[i] = partBuffers.Get().(*quickjson.Buffer)
		defer partBuffers.Put(parts[i])
		*parts[i] = quickjson.Buffer{Bytes: parts[i].Bytes[:0]}
	}
	p.encodeParts(parts)

	// The rest is cut from an empty list, so it has whatever fields a list has.
	var empty quickjson.Buffer
	quickjson.Encode(&empty, &api.List[T]{Items: []T{}, Next: p.from.Next, Version: p.from.Version})
	end := bytes.IndexByte(empty.Bytes, ']')
	pieces, skip := net.Buffers{empty.Bytes[:end]}, 1 // the first item has no comma
	for _, b := range parts {
		if b.Err != nil {
			return b.Err
		}
		if len(b.Bytes) > 0 {
			pieces, skip = append(pieces, b.Bytes[skip:]), 0
		}
	}
	pieces = append(pieces, append(empty.Bytes[end:], '\n'))
	_, err := pieces.WriteTo(w)
	return err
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
