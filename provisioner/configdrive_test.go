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

func TestNetworkDataMustSuitItsDrive(t *testing.T) {
	onSite(t, func(s *site) {
		const config2, noCloud = api.ConfigDriveOpenStack, api.ConfigDriveNoCloud
		const netplan = `{"network": {"version": 2, "ethernets": {"eth0": {"dhcp4": true}}}}`
		ref := lab.Ref("h1")
		m := s.provisionedHost(ref)
		rebuild := func(drive api.ConfigDrive, data []byte) (api.Operation, error) {
			return s.Rebuild(s.t.Context(), admin, ref, api.Provision{FirstBoot: api.FirstBoot{ConfigDrive: drive, NetworkData: data}})
		}
		for data, suits := range map[string]api.ConfigDrive{
			netplan: noCloud, `{"version": 2, "ethernets": {}}`: noCloud, `{"version": 1, "config": []}`: noCloud,
			`{"network": {"config": "disabled"}}`: noCloud, `{"links": [], "networks": []}`: config2,
			`{"network": {"ethernets": {}}}`: "", `{"version": 1}`: "", `{"Links": []}`: "", `{"interfaces": [{"dhcp4": true}]}`: "",
		} {
			for _, drive := range []api.ConfigDrive{config2, noCloud} {
				switch suits {
				case drive:
					must(rebuild(drive, []byte(data)))(s)
					want(s, "the network data", string(m.os().FirstBoot.NetworkData), data)
				case "":
					refused(rebuild(drive, []byte(data)))(s, api.CodeInvalid, "would find no network")
				default:
					refused(rebuild(drive, []byte(data)))(s, api.CodeInvalid, "give --config-drive "+string(suits))
				}
			}
		}

		// The rule holds for the data that a rebuild keeps, and for a claim's default drive.
		must(rebuild(noCloud, []byte(netplan)))(s)
		refused(rebuild(config2, nil))(s, api.CodeInvalid, "give --config-drive nocloud")
		s.stock(0)
		claim := api.NewClaim{NewMeta: named("c"), Spec: api.ClaimSpec{Image: "os"}, FirstBoot: api.FirstBoot{NetworkData: []byte(netplan)}}
		refused(s.Claims().Create(s.t.Context(), confined, red, claim))(s, api.CodeInvalid, "give --config-drive nocloud")
	})
}
