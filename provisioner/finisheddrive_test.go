package provisioner_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner"
)

// driveRack is a rack whose backend knows finished config drives.
type driveRack struct{ rack }

type driveSession struct{ session }

func (driveSession) WritesFinishedDrives() {}

func (r driveRack) Open(target drivers.Target) (drivers.Machine, error) {
	return driveSession{session{r.rack[target.Address.Host], target.Login, target.TrustSSHKey}}, nil
}

func (s *site) takeFinishedDrives() {
	s.check(s.Close())
	s.open(driveRack{s.rack})
}

func packedDrive(contents string, level int) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, level)
	_, _ = w.Write([]byte(contents))
	_ = w.Close()
	return packed.Bytes()
}

var someDrive = packedDrive("a filesystem with a password in it", gzip.NoCompression)

func TestRebuildsOfAFinishedDrive(t *testing.T) {
	onSite(t, func(s *site) {
		s.takeFinishedDrives()
		ref, other, data := lab.Ref("h1"), packedDrive("another", gzip.NoCompression), []byte("data")
		m := s.enrol(ref)
		s.setHost(ref, addressPatch("network", "192.0.2.5/24"))
		must(s.Provision(s.t.Context(), admin, ref, api.Provision{Image: "os", FirstBoot: api.FirstBoot{Drive: someDrive}}))(s)
		want(s, "the first-boot data", m.os().FirstBoot, api.FirstBoot{Drive: someDrive})
		want(s, "the host name and addresses", fmt.Sprint(s.host(ref).Deployment.Hostname, s.host(ref).Deployment.Addresses), "[]")
		if shown := must(json.Marshal(must(s.Hosts().Get(ref))(s)))(s); bytes.Contains(shown, []byte(base64.StdEncoding.EncodeToString(someDrive))) {
			s.t.Error("the drive is returned")
		}

		rebuild := func(boot api.FirstBoot) (api.Operation, error) {
			return s.Rebuild(s.t.Context(), admin, ref, api.Provision{FirstBoot: boot})
		}
		refused(rebuild(api.FirstBoot{Hostname: "web"}))(s, api.CodeInvalid, "a rebuild keeps such a drive")
		for i, step := range []struct {
			asked           api.FirstBoot
			drive, userData []byte
			hostname        string
		}{
			{api.FirstBoot{}, someDrive, nil, ""},
			{api.FirstBoot{Drive: other}, other, nil, ""},
			{api.FirstBoot{UserData: data, ConfigDrive: api.ConfigDriveNoCloud}, nil, data, "h1"},
			{api.FirstBoot{Drive: []byte{}}, nil, data, "h1"},
			{api.FirstBoot{Drive: someDrive}, someDrive, nil, ""},
			{api.FirstBoot{Drive: []byte{}}, nil, nil, "h1"},
		} {
			must(rebuild(step.asked))(s)
			got := m.os().FirstBoot
			want(s, fmt.Sprint("step ", i), []any{got.Drive, got.UserData, got.Hostname}, []any{step.drive, step.userData, step.hostname})
			want(s, "whether the host's network is used", got.NetworkData != nil, step.drive == nil)
		}
	})
}

func TestFinishedDriveGoesWithNothingElse(t *testing.T) {
	onSite(t, func(s *site) {
		ref, object := lab.Ref("h1"), []byte("{}")
		m := s.enrol(ref)
		for _, request := range []api.Provision{
			{FirstBoot: api.FirstBoot{UserData: object}}, {FirstBoot: api.FirstBoot{NetworkData: object}}, {FirstBoot: api.FirstBoot{MetaData: object}},
			{FirstBoot: api.FirstBoot{SSHKeys: []string{"ssh-ed25519 AAAA"}}}, {FirstBoot: api.FirstBoot{Hostname: "web"}},
			{FirstBoot: api.FirstBoot{ConfigDrive: api.ConfigDriveNoCloud}}, {FirstBoot: api.FirstBoot{ConfigDrive: api.ConfigDriveNone}},
			{Startup: api.Startup{Ready: api.ReadyPhoneHome}}, {ImageKind: api.ImageLiveISO},
		} {
			request.Image, request.Checksum, request.Drive = imageURL, checksum, someDrive
			refused(s.Provision(s.t.Context(), admin, ref, request))(s, api.CodeInvalid, "finished")
		}

		must(s.Provision(s.t.Context(), admin, ref, api.Provision{Image: "os", FirstBoot: api.FirstBoot{Drive: someDrive}}))(s)
		s.says(s.host(ref).Error.Message, "driver cannot write a finished config drive")
		want(s, "the OS from a backend that knows no such drive", m.os().ImageURL, "")
	})
}

func TestEveryRequestChecksItsFinishedDrive(t *testing.T) {
	largest := packedDrive(strings.Repeat("\x00", 64<<20), gzip.BestSpeed)
	onSite(t, func(s *site) {
		ctx := s.t.Context()
		s.stock(1)
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		s.provisionedHost(lab.Ref("up"))
		s.enrol(lab.Ref("free"))
		item := func(name string, boot api.FirstBoot) api.ApplyItem {
			return api.ApplyItem{Kind: api.KindClaim, Ref: red.Ref(name), Spec: []byte(`{"image":"os"}`), FirstBoot: &boot}
		}
		boot := api.FirstBoot{Drive: someDrive[:len(someDrive)-1]}
		order, claim := api.Provision{Image: "os", FirstBoot: boot}, api.NewClaim{NewMeta: named("db"), Spec: api.ClaimSpec{Image: "os"}, FirstBoot: boot}
		refused(s.Provision(ctx, admin, lab.Ref("free"), order))(s, api.CodeInvalid, "gzip")
		refused(s.Rebuild(ctx, admin, lab.Ref("up"), order))(s, api.CodeInvalid, "gzip")
		refused(s.RebuildClaim(ctx, confined, red.Ref("web"), order))(s, api.CodeInvalid, "gzip")
		refused(s.Claims().Create(ctx, confined, red, claim))(s, api.CodeInvalid, "gzip")
		refused(s.CreateClaimBatch(ctx, confined, red, api.NewClaimBatch{NewClaim: claim, Count: 2}))(s, api.CodeInvalid, "gzip")
		refused(s.tryApply(confined, red, item("db", boot)))(s, api.CodeInvalid, "gzip")
		refused(s.Nodes(lab).Change(ctx, admin, nodeapi.Change{Requests: []nodeapi.Request{{Verb: api.VerbProvision, Provision: order}}}))(s, api.CodeInvalid, "gzip")

		order.Drive = append(packedDrive("one more", gzip.NoCompression), largest...)
		refused(s.Provision(ctx, admin, lab.Ref("free"), order))(s, api.CodeTooLarge, "64 MiB")
		order.Drive = packedDrive(strings.Repeat("x", api.MaxFirstBootBytes), gzip.NoCompression)
		refused(s.Provision(ctx, admin, lab.Ref("free"), order))(s, api.CodeTooLarge, "16 MiB")
		var items []api.ApplyItem
		for n := range 17 {
			items = append(items, item(fmt.Sprint("c", n), api.FirstBoot{Drive: largest}))
		}
		refused(s.tryApply(confined, red, items...))(s, api.CodeTooLarge, "1 GiB together")

		s.limit(provisioner.TenantLimits{FirstBootBytes: int64(len(largest))})
		claim.FirstBoot.Drive = largest
		refused(s.Claims().Create(ctx, confined, red, claim))(s, api.CodeLimitExceeded, "first-boot data")
	})
}

func TestBatchOfClaimsSharesAFinishedDrive(t *testing.T) {
	onSite(t, func(s *site) {
		s.takeFinishedDrives()
		machines := s.stock(2)
		claim := api.NewClaim{NewMeta: named("web"), Spec: api.ClaimSpec{Image: "os"}, FirstBoot: api.FirstBoot{Drive: someDrive}}
		must(s.CreateClaimBatch(s.t.Context(), confined, red, api.NewClaimBatch{NewClaim: claim, Count: 2}))(s)
		must(s.RebuildClaim(s.t.Context(), confined, red.Ref("web-2"), api.Provision{}))(s)
		for _, m := range machines {
			want(s, "the first-boot data", m.os().FirstBoot, claim.FirstBoot)
		}
	})
}

func TestRolloutKeepsAFinishedDriveOrSkipsItsHost(t *testing.T) {
	onSite(t, func(s *site) {
		s.takeFinishedDrives()
		m := s.fleet("a", "b")[0]
		must(s.Rebuild(s.t.Context(), admin, lab.Ref("h1"), api.Provision{FirstBoot: api.FirstBoot{Drive: someDrive}}))(s)
		s.startRollout(newRollout(roll.Name, api.RolloutLimits{}))
		want(s, "the OS", []any{m.os().ImageURL, m.os().FirstBoot.Drive}, []any{nextURL, someDrive})

		must(s.Images().Patch(s.t.Context(), admin, lab.Ref("next"), []byte(`{"spec":{"configDrive":"nocloud"}}`)))(s)
		again := newRollout("again", api.RolloutLimits{})
		again.Spec.Rewrite = true
		s.startRollout(again)
		s.says(fmt.Sprint(s.targets(lab.Ref("again"))[0]), string(api.TargetSkipped), "finished config drive")
	})
}
