package catalog

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// CreateImage stores a named image, which is then fetched in the background.
func CreateImage(tx *rules.Tx, call rules.Call, scope api.Scope, request api.NewImage) (*record.Image, error) {
	meta, err := tx.Admit(api.KindImage, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	i := &record.Image{Meta: meta}
	if request.Spec.Upload {
		i.Status.State = api.ImageAwaitingUpload
		rules.Put(tx, &record.Upload{Image: i.UID})
	}
	return i, putImage(tx, call, i, request.Spec, record.Origin{}, call.Confined)
}

// PatchImage edits a named image. A URL that the patch leaves as it is shown keeps its hidden query.
func PatchImage(tx *rules.Tx, call rules.Call, i *record.Image, patch rules.Patch) error {
	i = record.Edit(i)
	spec, changed, err := merge.Apply(patch, &i.Meta, i.Spec)
	if err != nil || !changed {
		return err
	}
	stored, err := i.Origin.Open(tx.Key, i.UID)
	if err != nil {
		return err
	}
	confined, moved := stored.Confined, spec.URL != i.Spec.URL || spec.Checksum != i.Spec.Checksum ||
		spec.Initrd != i.Spec.Initrd || spec.InitrdChecksum != i.Spec.InitrdChecksum
	if moved {
		confined = call.Confined
	}
	if spec.Upload != i.Spec.Upload || (spec.Upload && spec.Checksum != i.Spec.Checksum) {
		return api.Errorf(api.CodeInvalid, "an upload cannot be replaced, nor put in place of a URL; add another image")
	}
	if spec.Username != "" && spec.Password == "" {
		// An edit must not send the stored password to a server, or for a file, that the editor chose.
		if !record.SameServer(spec.URL, i.Spec.URL) || (moved && call.Confined) {
			return api.Errorf(api.CodeInvalid, "give the password again with this change, or remove the username")
		}
		spec.Password = stored.Login.Password
	}
	if spec.URL == i.Spec.URL {
		spec.URL = stored.URL
	}
	if spec.Checksum == i.Spec.Checksum && !spec.Upload {
		spec.Checksum = stored.Checksum
	}
	if spec.Initrd == i.Spec.Initrd {
		spec.Initrd = stored.Initrd
	}
	if spec.InitrdChecksum == i.Spec.InitrdChecksum {
		spec.InitrdChecksum = stored.InitrdChecksum
	}
	return putImage(tx, call, i, spec, stored, confined)
}

// putImage stores a spec that has all its secrets, and has the image fetched unless its origin is the same as before.
func putImage(tx *rules.Tx, call rules.Call, i *record.Image, spec api.ImageSpec, before record.Origin, confined bool) error {
	from := record.Origin{
		URL: spec.URL, Checksum: spec.Checksum, Login: api.Login{Username: spec.Username, Password: spec.Password}, Arch: spec.Arch,
		Tenant: tx.TenantUID(i.Tenant), Confined: confined, Live: spec.Kind == api.ImageLiveISO, Netboot: spec.Netboot,
	}
	if spec.Upload {
		// Once the file is there, the origin has its digest.
		from.Upload, from.Checksum = i.UID, cmp.Or(before.Checksum, spec.Checksum)
	}
	if err := cmp.Or(validate.ImageSpec(spec), tx.Origins.Check(from, !spec.Upload || from.Checksum != "")); err != nil {
		return err
	}
	if !slices.Equal(spec.Tenants, i.Spec.Tenants) {
		if err := tx.CheckSharing(call, spec.Tenants); err != nil {
			return err
		}
	}
	if from != before && i.Status.State != api.ImageAwaitingUpload {
		refetch(i)
	}
	spec.URL, spec.Checksum, spec.Password = record.WithoutQuery(spec.URL), record.WithoutQuery(spec.Checksum), ""
	spec.Initrd, spec.InitrdChecksum = record.WithoutQuery(spec.Initrd), record.WithoutQuery(spec.InitrdChecksum)
	i.Spec, i.Origin = spec, record.Seal(tx.Key, i.UID, from)
	rules.Put(tx, i)
	return nil
}

func refetch(i *record.Image) {
	i.Status, i.Round = api.ImageStatus{State: api.ImageFetching}, i.Round+1
}

// RetryImage has an image fetched again, which for a ready one checks that it is cached and current.
func RetryImage(tx *rules.Tx, call rules.Call, ref api.Ref) (*record.Image, error) {
	i, err := record.Images.Lookup(tx.State, ref, call.UID)
	if err != nil {
		return nil, err
	}
	if i.Status.State == api.ImageAwaitingUpload {
		return nil, origin.NotUploaded(i)
	}
	i = record.Edit(i)
	refetch(i)
	rules.Put(tx, i)
	tx.Audit(call, api.AuditEntry{Verb: api.VerbRetry}, &i.Meta)
	return i, nil
}

// ImageFetched stores the result of fetching an image, unless a later fetch has been asked for.
func ImageFetched(tx *rules.Tx, fetched *record.Image, status api.ImageStatus) {
	if i := tx.Image(fetched.UID); i != nil && i.Round == fetched.Round {
		i = record.Edit(i)
		i.Status = status
		rules.Put(tx, i)
	}
}

// NoUploadRoom is the error for an upload that is larger than the room that its tenant has left.
func NoUploadRoom(s *rules.Site, i *record.Image, room int64) error {
	return api.Errorf(api.CodeTooLarge, "tenant %q has room for %d more bytes of uploads, counting those under way; delete an uploaded image, "+
		"or ask an administrator to raise hostd's --tenant-max-uploads from %d", i.Tenant, room, s.TenantUploadBytes)
}

// AwaitingUpload finds an image that waits for its file.
func AwaitingUpload(s rules.Snapshot, ref api.Ref, uid string) (*record.Image, error) {
	i, err := record.Images.Lookup(s.State, ref, uid)
	if err == nil && i.Status.State != api.ImageAwaitingUpload {
		err = api.Errorf(api.CodeConflict, "image %q is not waiting for a file; add another image to upload one", ref.Name)
	}
	return i, err
}

// ReserveUpload takes room from a tenant's limit before the first byte arrives, and returns how
// much: the file's length or, if that is negative, all that is left. So neither several uploads
// at once nor what a crash leaves behind can add up to more than the limit.
func ReserveUpload(tx *rules.Tx, i *record.Image, length int64) (int64, error) {
	room, tenant := tx.TenantUploadBytes, tx.TenantUID(i.Tenant)
	for u := range record.Uploads.All(tx.State) {
		if u.Tenant == tenant && u.Image != i.UID {
			room = max(room-u.Bytes, 0)
		}
	}
	if length > room {
		return 0, NoUploadRoom(tx.Site, i, room)
	}
	if length >= 0 {
		room = length
	}
	ChargeUpload(tx, i, room)
	return room, nil
}

// ChargeUpload sets how many bytes an image's file counts against its tenant.
func ChargeUpload(tx *rules.Tx, i *record.Image, bytes int64) {
	if tx.Upload(i.UID) != nil {
		rules.Put(tx, &record.Upload{Image: i.UID, Tenant: tx.TenantUID(i.Tenant), Bytes: bytes})
	}
}

// Uploaded stores that an image's file has arrived.
func Uploaded(tx *rules.Tx, call rules.Call, i *record.Image, digest string, size int64) (*record.Image, error) {
	i, err := AwaitingUpload(tx.Snapshot, i.Ref, i.UID)
	if err != nil {
		return nil, err
	}
	from, err := i.Origin.Open(tx.Key, i.UID)
	if err != nil {
		return nil, err
	}
	i, from.Checksum = record.Edit(i), digest
	i.Origin = record.Seal(tx.Key, i.UID, from)
	refetch(i)
	ChargeUpload(tx, i, size)
	rules.Put(tx, i)
	tx.Audit(call, api.AuditEntry{Verb: api.VerbEdit, Detail: "uploaded " + digest}, &i.Meta)
	return i, nil
}
