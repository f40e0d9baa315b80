package provisioner_test

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestConfigDriveOfAnImageOrARequest(t *testing.T) {
	onSite(t, func(s *site) {
		ref, image := lab.Ref("h1"), api.Scope{Tenant: api.Default, Namespace: api.Default}.Ref("os")
		m := s.enrol(ref)
		s.setHost(ref, addressPatch("network", "192.0.2.5/24"))
		must(s.Images().Patch(s.t.Context(), admin, image, []byte(`{"spec":{"configDrive":"nocloud"}}`)))(s)
		for _, spec := range []string{`"configDrive":"floppy"`, `"kind":"live-iso"`} {
			refused(s.Images().Patch(s.t.Context(), admin, image, []byte(`{"spec":{`+spec+`}}`)))(s, api.CodeInvalid)
		}
		s.provision(ref)
		want(s, "the image's drive", m.os().FirstBoot.ConfigDrive, api.ConfigDriveNoCloud)
		s.says(string(m.os().FirstBoot.NetworkData), `"version":1`, `"192.0.2.5"`)

		rebuild := func(name string, boot api.FirstBoot) (api.Operation, error) {
			return s.Rebuild(s.t.Context(), admin, ref, api.Provision{Image: name, FirstBoot: boot})
		}
		for _, boot := range []api.FirstBoot{
			{NetworkData: []byte(`{"links": []}`)}, {ConfigDrive: api.ConfigDriveNone, UserData: []byte("x")}, {ConfigDrive: "floppy"},
		} {
			refused(rebuild("", boot))(s, api.CodeInvalid)
		}
		for _, step := range []struct {
			image       string
			asked, want api.ConfigDrive
		}{
			{"os", api.ConfigDriveOpenStack, api.ConfigDriveOpenStack},
			{"", "", api.ConfigDriveOpenStack},
			{"os", "", api.ConfigDriveNoCloud},
			{"", api.ConfigDriveNone, api.ConfigDriveNone},
		} {
			must(rebuild(step.image, api.FirstBoot{ConfigDrive: step.asked}))(s)
			want(s, "the drive", m.os().FirstBoot.ConfigDrive, step.want)
			want(s, "the drive in the status", s.host(ref).Deployment.ConfigDrive, step.want)
		}
		want(s, "the network data with no drive", m.os().FirstBoot.NetworkData, nil)
		want(s, "the host name in the status", s.host(ref).Deployment.Hostname, "")
		want(s, "the addresses in the status", s.host(ref).Deployment.Addresses, nil)
	})
}
