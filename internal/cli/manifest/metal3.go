package manifest

import (
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/api"
)

// unsupported lists a field that has no effect here.
func (r *Reader) unsupported(e entry, parent, instead string) {
	if instead != "" {
		instead = "; " + instead
	}
	r.note(e.line, "%s%.100s is not supported, and is left out%s", parent, e.key, instead)
}

func (r *Reader) readBareMetalHost(d *draft, entries []entry) {
	d.metal3 = true
	for _, e := range entries {
		switch strings.ToLower(e.key) {
		case "apiversion", "kind", "status":
		case "metadata":
			metadata := r.entries(e.value, e.key)
			d.Ref = r.kubernetesRef(metadata)
			d.labels = r.object(lookup(metadata, "labels"), textMap, "metadata.labels")
			for _, annotation := range r.entries(lookup(metadata, "annotations"), "metadata.annotations") {
				r.readAnnotation(d, annotation)
			}
		case "spec":
			spec := r.entries(e.value, e.key)
			for _, f := range spec {
				if !isNull(f.value) {
					r.readMetal3Field(d, f)
				}
			}
			r.readMetal3Mirror(d, r.entries(lookup(spec, "raid"), "spec.raid"))
		default:
			// Left out, an image that has lost its indent would get a running machine inspected.
			r.fault(e.line, "a BareMetalHost has no field %.60q; does it belong below spec?", e.key)
		}
	}
}

func (r *Reader) kubernetesRef(metadata []entry) (ref api.Ref) {
	ref.Name = r.scalar(lookup(metadata, "name"), "metadata.name")
	ref.Namespace = r.scalar(lookup(metadata, "namespace"), "metadata.namespace")
	return ref
}

func (r *Reader) readAnnotation(d *draft, e entry) {
	value := r.scalar(e.value, "metadata.annotations."+e.key)
	domain, name, _ := strings.Cut(e.key, "/")
	switch {
	case domain == "baremetalhost.metal3.io" && (name == "paused" || name == "detached"):
		d.spec["maintenance"] = name + " in Metal3"
		r.note(e.line, "a host that is %s in Metal3 is put in maintenance, and its BMC is left alone until that ends", name)
	case e.key == "inspect.metal3.io" && value == "disabled":
		d.spec["inspect"] = api.InspectNone
	case domain == "kubectl.kubernetes.io": // its own bookkeeping
	case strings.HasSuffix(domain, ".metal3.io"):
		r.unsupported(e, "the annotation ", "")
	default:
		d.annotations[e.key] = value
	}
}

func (r *Reader) readMetal3Field(d *draft, e entry) {
	path := "spec." + e.key
	word := func(f field) {
		if text := r.scalar(e.value, path); text != "" {
			d.spec[string(f)] = synonym(f, text)
		}
	}
	adoptIf := func(running bool) {
		if running {
			d.spec["adopt"] = true
			r.note(e.line, "a host with %s is adopted as it is, and no image is written", path)
		}
	}
	switch fold(e.key) {
	case "bmc":
		r.readMetal3BMC(d, e.value)
	case "bootmacaddress", "architecture", "automatedcleaningmode", "inspectionmode":
		word(headings()[fold(e.key)]) // a table's column may have these names too
	case "bootmode":
		if word(fieldBootMode); d.spec.text("bootMode") != "" {
			mode, secure := strings.CutSuffix(d.spec.text("bootMode"), "secureboot")
			d.spec["bootMode"], d.spec["secureBoot"] = mode, secure
		}
	case "rootdevicehints":
		if hints := r.metal3Hints(e.value, path); len(hints) > 0 {
			d.spec["rootDisk"] = wholeHints(hints)
		}
	case "raid":
		r.readMetal3RAID(d, e.value)
	case "firmware":
		r.readMetal3Firmware(d, e.value)
	case "description":
		d.annotations["description"] = r.scalar(e.value, path)
	case "image":
		adoptIf(r.scalar(lookup(r.entries(e.value, path), "url"), path+".url") != "")
	case "customdeploy":
		adoptIf(r.scalar(lookup(r.entries(e.value, path), "method"), path+".method") != "")
	case "externallyprovisioned":
		adoptIf(r.boolean(e.value, path))
	case "disablepoweroff":
		if r.boolean(e.value, path) {
			d.spec["protected"] = true
			r.note(e.line, "a host with %s is protected, which also refuses writes, wipes and deletes", path)
		}
	case "online":
		r.unsupported(e, "spec.", "'hostctl host power' sets the power")
	case "userdata", "networkdata", "metadata":
		r.unsupported(e, "spec.", "give first-boot data to 'hostctl host provision'")
	case "preprovisioningnetworkdataname":
		r.unsupported(e, "spec.", "give it to 'hostctl host set --agent-network'")
	default:
		r.unsupported(e, "spec.", "")
	}
}

func (r *Reader) readMetal3RAID(d *draft, n *yaml.Node) {
	for _, e := range r.entries(n, "spec.raid") {
		switch {
		case isNull(e.value), strings.EqualFold(e.key, "softwareRAIDVolumes"): // readMetal3Mirror comes later
		case fold(e.key) == "hardwareraidvolumes":
			r.readHardwareRAID(d, e)
		default:
			r.unsupported(e, "spec.raid.", "")
		}
	}
}

func (r *Reader) readMetal3BMC(d *draft, n *yaml.Node) {
	for _, e := range r.entries(n, "spec.bmc") {
		switch path := "spec.bmc." + e.key; fold(e.key) {
		case "address":
			address := trim(r.scalar(e.value, path))
			if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
				address = "[" + address + "]"
			}
			if address == "" {
				continue
			}
			if !strings.Contains(address, "://") {
				address = "ipmi://" + address
			}
			d.spec.set("bmc.address", address)
		case "credentialsname":
			if name := r.scalar(e.value, path); name != "" {
				d.spec.set("bmc.credential", name)
			}
		case "disablecertificateverification":
			if r.boolean(e.value, path) {
				r.unsupported(e, "spec.bmc.", "the certificate is pinned on first contact")
			}
		default:
			r.unsupported(e, "spec.bmc.", "")
		}
	}
}

func (r *Reader) metal3Hints(n *yaml.Node, parent string) object {
	names := map[string]string{
		"devicename": "devicePath", "hctl": "hctl", "serialnumber": "serial", "wwn": "wwn", "wwnwithextension": "wwn",
		"model": "modelContains", "vendor": "vendorContains", "minsizegigabytes": "minSizeGiB", "rotational": "rotational",
	}
	hints, fields := object{}, fieldsOf(hintsType)
	for _, e := range r.entries(n, parent) {
		key := fold(e.key)
		i := slices.IndexFunc(fields, func(f jsonField) bool { return f.name == names[key] })
		switch {
		case isNull(e.value):
		case key == "wwnvendorextension":
			r.unsupported(e, parent+".", "check that the other hints pick the same disk")
		case i < 0:
			// Without it, the image could go to another disk.
			r.fault(e.line, "%s has no hint %.60q", parent, e.key)
		case key == "wwn" && hints["wwn"] != nil: // wwnWithExtension has given it, and says more
		default:
			hints[fields[i].name] = r.convert(e.value, fields[i].typ, parent+"."+e.key)
		}
	}
	return hints
}
