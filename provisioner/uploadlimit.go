package provisioner

import (
	"context"
	"io"
	"math"

	"github.com/hostd-project/hostd/api"
)

// meteredUpload ends an upload that outgrows its room, or whose image has gone and taken the room with it.
type meteredUpload struct {
	p          *Provisioner
	image      *imageRecord
	from       io.Reader
	read, room int64
	refusal    error
}

func (m *meteredUpload) Read(data []byte) (int, error) {
	n, err := m.from.Read(data)
	switch m.read += int64(n); {
	case m.read > m.room:
		m.refusal = m.p.errNoUploadRoom(m.image, m.room)
	case find[*imageRecord](m.p.live.Load(), byUID(m.image.UID)) == nil:
		m.refusal = api.Errorf(api.CodeNotFound, "image %q was deleted during its upload", m.image.Name)
	default:
		return n, err
	}
	return 0, m.refusal
}

func (p *Provisioner) errNoUploadRoom(i *imageRecord, room int64) error {
	return api.Errorf(api.CodeTooLarge, "tenant %q has room for %d more bytes of uploads, counting those under way; delete an uploaded image, "+
		"or ask an administrator to raise hostd's --tenant-max-uploads from %d", i.Tenant, room, p.cfg.TenantUploadBytes)
}

// reserveUpload takes a tenant's room before the first byte, so that neither
// uploads at once nor what a crash leaves can add up to more than the limit.
func (p *Provisioner) reserveUpload(ctx context.Context, call Call, i *imageRecord, file io.Reader, length int64) (*meteredUpload, error) {
	m := &meteredUpload{p: p, image: i, from: file, room: math.MaxInt64}
	if !call.Confined {
		return m, nil
	}
	return m, p.update(ctx, func(tx *txn) error {
		room, tenant := p.cfg.TenantUploadBytes, tx.cacheShare(i.Tenant)
		for u := range scan[*uploadRecord](tx.state, string(uploads)) {
			if u.Tenant == tenant && u.Image != i.UID {
				room = max(room-u.Bytes, 0)
			}
		}
		if length > room {
			return p.errNoUploadRoom(i, room)
		}
		if m.room = room; length >= 0 {
			m.room = length
		}
		tx.chargeUpload(i, m.room)
		return nil
	})
}

func (tx *txn) chargeUpload(i *imageRecord, bytes int64) {
	if get[*uploadRecord](tx.state, uploadKey(i.UID)) != nil {
		tx.put(&uploadRecord{Image: i.UID, Tenant: tx.cacheShare(i.Tenant), Bytes: bytes})
	}
}
