package ironic

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/osname"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// liveInterface is the deploy interface that boots an ISO and writes nothing.
const liveInterface = "ramdisk"

// deploy makes one request from instance_info as it is now. Later edits of that change nothing.
func deploy(r *request, d *draft, t transition) error {
	keepsDrive := !given(t.ConfigDrive) && d.InstanceInfo.text("configdrive") == mask
	if !given(t.ConfigDrive) && !keepsDrive {
		t.ConfigDrive = d.InstanceInfo["configdrive"]
	}
	// Only a rebuild keeps the last config drive, and it can take the place of a provision that has stopped.
	request := nodeapi.Request{Verb: api.VerbRebuild}
	if life := d.node.Life; life.State == api.StateAvailable || (life.Task.Verb == api.VerbProvision && !keepsDrive) {
		request.Verb = api.VerbProvision
	}
	var err error
	if request.Provision, err = d.image(); err != nil {
		return err
	}
	switch {
	case given(t.ConfigDrive):
		request.Provision.FirstBoot, err = firstBoot(t.ConfigDrive)
		d.InstanceInfo = d.InstanceInfo.with("configdrive", encode(mask))
	case request.Verb == api.VerbProvision && request.Provision.ImageKind != api.ImageLiveISO:
		request.Provision.ConfigDrive = api.ConfigDriveNone
	}
	d.record.Progress.Provided = false
	d.ask(request)
	return cmp.Or(err, r.checkSecureBoot(d))
}

// checkSecureBoot refuses to start an OS without the Secure Boot that was asked for. Ironic would turn it on.
func (r *request) checkSecureBoot(d *draft) error {
	if !d.firmware().secureBoot {
		return nil
	}
	if inv, err := r.Provisioner.Inventory(r.Context(), d.node.Ref); err == nil && inv.SecureBoot != nil && !*inv.SecureBoot {
		return cannot("the node asks for Secure Boot, and the machine had it off when it was last inspected; "+
			"turn it on with a profile and `hostctl host conform %s`, or by hand and inspect it again", d.node.Name)
	}
	return nil
}

// image translates all of instance_info but the config drive.
func (f fields) image() (p api.Provision, err error) {
	info := f.InstanceInfo
	source, format := info.text("image_source"), info.text("image_disk_format")
	switch kind := cmp.Or(info.text("deploy_interface"), f.inUse().Deploy); {
	case kind == liveInterface && info.text("boot_iso") == "":
		return p, cannot("instance_info lacks boot_iso, which is all that hostd boots with the deploy interface ramdisk")
	case kind == liveInterface:
		return api.Provision{Image: info.text("boot_iso"), ImageKind: api.ImageLiveISO, AllowUnverified: strings.HasPrefix(info.text("boot_iso"), "http")}, nil
	case kind != "direct" && kind != "fake":
		return p, cannot("hostd has no deploy interface %.40q; it has direct and ramdisk", kind)
	case f.Driver == fakeHardware && source == "": // which deploys nothing, in Ironic too
		return api.Provision{Image: "fake://none"}, nil
	case source == "":
		return p, invalid("instance_info lacks image_source")
	case info.text("image_type") == "partition", info.text("image_type") == "" && info.text("kernel") != "" && info.text("ramdisk") != "":
		return p, cannot("hostd writes only images of whole disks, and instance_info describes that of a partition")
	case !slices.Contains([]string{"", "raw", "qcow2"}, format):
		return p, cannot("hostd writes raw and qcow2 images, and not %.20q", format)
	case info.text("image_pull_secret") != "":
		return p, cannot("hostd takes no image_pull_secret; add the image with its login by `hostctl image add`, and give its name as image_source")
	}
	p = api.Provision{Image: source, Checksum: cmp.Or(info.text("image_os_hash_value"), info.text("image_checksum"))}
	if strings.Contains(source, "://") {
		p.ImageKind = api.ImageDisk
	}
	if hints := info["root_device"]; given(hints) {
		p.RootDisk, err = rootDisk(hints)
	} else if hints := f.Properties["root_device"]; given(hints) {
		p.RootDisk, err = rootDisk(hints)
	}
	return p, err
}

var emptyValue = regexp.MustCompile(`^(|null|""|\{\s*\})$`)

// given reports whether a client has sent a value, and not one of the spellings of none.
func given(value json.RawMessage) bool { return !emptyValue.Match(value[:min(len(value), 64)]) }

// firstBoot translates a config drive. What it lacks is empty and not nil, so that a rebuild keeps nothing of the last one.
func firstBoot(drive json.RawMessage) (api.FirstBoot, error) {
	boot := api.FirstBoot{ConfigDrive: api.ConfigDriveOpenStack, SSHKeys: []string{}, UserData: []byte{}, NetworkData: []byte{}, MetaData: []byte{}, Drive: []byte{}}
	var packed string
	if json.Unmarshal(drive, &packed) == nil {
		var err error
		if boot.Drive, err = base64.StdEncoding.DecodeString(packed); err != nil {
			return boot, cannot("a config drive is a JSON object or a gzipped ISO in base64; hostd fetches none from a URL")
		}
		return boot, nil
	}
	var parts struct {
		MetaData    object          `json:"meta_data"`
		NetworkData object          `json:"network_data"`
		UserData    json.RawMessage `json:"user_data"`
		VendorData  object          `json:"vendor_data"`
	}
	if err := decode(drive, &parts); err != nil {
		return boot, invalid("the config drive: %v", err)
	}
	if len(parts.UserData) > 0 && !strings.ContainsRune(`"{[n`, rune(parts.UserData[0])) {
		return boot, invalid("the config drive's user_data must be text, an object or a list")
	}
	if len(parts.VendorData) > 0 {
		return boot, cannot("hostd takes no vendor_data; send the config drive as a gzipped ISO")
	}
	if len(parts.NetworkData) > 0 {
		boot.NetworkData = encode(parts.NetworkData)
	}
	boot.MetaData, boot.UserData = encode(parts.MetaData), []byte(object{"": parts.UserData}.text(""))
	// Ironic takes any name, so one that hostd would refuse stays only in the metadata.
	if name := cmp.Or(parts.MetaData.text("hostname"), parts.MetaData.text("local-hostname"), parts.MetaData.text("name")); osname.Valid(name) {
		boot.Hostname = name
	}
	return boot, nil
}
