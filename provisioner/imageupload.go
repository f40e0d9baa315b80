package provisioner

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/hostd-project/hostd/api"
)

// uploadRecord outlives its image until the file is removed. So a crash leaks
// no file, and no file is removed only because this database does not know it.
type uploadRecord struct {
	Image string `json:"image"`
	// Bytes count against Tenant, a uid: the file's size or, while it arrives, the most that it may have.
	Tenant string `json:"tenant,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
}

func uploadKey(uid string) string           { return string(uploads) + uid }
func (u *uploadRecord) key() string         { return uploadKey(u.Image) }
func (u *uploadRecord) indexKeys() []string { return nil }

func (p *Provisioner) removeUpload(u *uploadRecord) error {
	if err := p.cache.RemoveUpload(u.Image); err != nil {
		return err
	}
	return p.update(p.ctx, func(tx *txn) error {
		tx.remove(u)
		return nil
	})
}

func errNotUploaded(i *imageRecord) error {
	return api.Errorf(api.CodeConflict, "the file of image %q has not been uploaded", i.Name)
}

func awaitingUpload(s *state, ref api.Ref, uid string) (*imageRecord, error) {
	i, err := lookup[*imageRecord](s, imageNames, ref, uid)
	if err == nil && i.Status.State != api.ImageAwaitingUpload {
		err = api.Errorf(api.CodeConflict, "image %q is not waiting for a file; add another image to upload one", ref.Name)
	}
	return i, err
}

// UploadImage stores the file of an image that awaits one. length is negative if it is not known.
func (p *Provisioner) UploadImage(ctx context.Context, call Call, ref api.Ref, file io.Reader, length int64) (image api.Image, err error) {
	i, err := lookup[*imageRecord](p.live.Load(), imageNames, ref, call.UID)
	if err != nil {
		return image, err
	}
	uid := i.UID
	if _, busy := p.uploading.LoadOrStore(uid, true); busy {
		return image, api.Errorf(api.CodeConflict, "another upload of image %q is under way", ref.Name)
	}
	defer p.uploading.Delete(uid)
	if i, err = awaitingUpload(p.live.Load(), ref, uid); err != nil {
		return image, err
	}
	metered, err := p.reserveUpload(ctx, call, i, file, length)
	if err != nil {
		return image, err
	}
	digest, err := p.cache.Upload(ctx, uid, metered, length, i.Spec.Checksum)
	if err != nil {
		// If this fails too, the room comes back with the next try, or when the image goes.
		_ = p.update(p.ctx, func(tx *txn) error {
			tx.chargeUpload(i, 0)
			return nil
		})
		return image, cmp.Or(metered.refusal, err)
	}
	// Not the request's context: the next upload must not start before this is settled.
	err = p.update(p.ctx, func(tx *txn) error {
		i, err := awaitingUpload(tx.state, ref, uid)
		if err != nil {
			return err
		}
		from, err := i.Origin.open(p.key, uid)
		if err != nil {
			return err
		}
		i, from.Checksum = edit(i), digest
		i.Origin = seal(p.key, uid, from)
		i.refetch()
		tx.chargeUpload(i, metered.read)
		tx.put(i)
		call.detail = "uploaded " + digest
		tx.audit(call, api.AuditEntry{Verb: api.VerbEdit}, &i.Meta)
		image = p.viewImage(i)
		return nil
	})
	if err != nil && find[*imageRecord](p.live.Load(), byUID(uid)) == nil {
		err = errors.Join(err, p.cache.RemoveUpload(uid))
	}
	return image, err
}
