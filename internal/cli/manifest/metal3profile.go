package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/api"
)

// This file makes one profile of what Metal3's resources say about a host's BIOS, RAID and firmware.

// metal3Suffix follows a host's name in that of its profile, so that a profile which hosts share is not edited by chance.
const metal3Suffix = "-metal3"

// declaration is one value for the profile of a host.
type declaration struct {
	// host is the BareMetalHost's draft, or for another resource one that has only the host's name.
	host *draft
	at   Place
	// field is that of the profile's spec, and key is set for an entry of bios.
	field, key string
	value      any
}

func (r *Reader) declare(host *draft, line int, field, key string, value any) {
	r.declarations = append(r.declarations, declaration{host, Place{r.file, line}, field, key, value})
}

// RAIDLevel reads a level as people write it: 10, 1+0 or RAID10.
func RAIDLevel(text string) api.RAIDLevel {
	return api.RAIDLevel(strings.NewReplacer("raid", "", "+", "", "-", "", " ", "").Replace(strings.ToLower(text)))
}

// metal3Volume is an entry of spec.raid.hardwareRAIDVolumes.
type metal3Volume struct {
	Name       string        `json:"name"`
	Level      api.RAIDLevel `json:"level"`
	Size       int64         `json:"sizeGibibytes"`
	Controller string        `json:"controller"`
	Drives     []string      `json:"physicalDisks"`
	DriveCount int           `json:"numberOfPhysicalDisks"`
	Rotational bool          `json:"rotational"`
}

func (r *Reader) readHardwareRAID(d *draft, e entry) {
	const path = "spec.raid.hardwareRAIDVolumes"
	volumes, _ := r.convert(e.value, reflect.TypeFor[[]metal3Volume](), path).([]any)
	for _, item := range volumes {
		v, _ := item.(object)
		if v["level"] == api.RAIDLevel("2") {
			// With the other volumes alone declared, a conform would delete this one.
			r.note(e.line, "%s has the level 2, which is not supported, so all its volumes are left out", path)
			return
		}
		for theirs, ours := range map[string]string{"sizeGibibytes": "sizeGiB", "physicalDisks": "drives", "numberOfPhysicalDisks": "driveCount"} {
			if value, given := v[theirs]; given {
				v[ours] = value
				delete(v, theirs)
			}
		}
	}
	if len(volumes) > 1 {
		r.note(e.line, "the first of %s is not made the root disk; check that rootDeviceHints or hostd's rule picks it", path)
	}
	r.declare(d, e.line, "raid", "", object{"volumes": volumes})
}

func (r *Reader) readMetal3Firmware(d *draft, n *yaml.Node) {
	portable := map[string]string{"virtualizationenabled": "virtualization", "simultaneousmultithreadingenabled": "smt", "sriovenabled": "sriov"}
	for _, e := range r.entries(n, "spec.firmware") {
		switch name := portable[fold(e.key)]; {
		case isNull(e.value):
		case name == "":
			r.unsupported(e, "spec.firmware.", "")
		default:
			r.declare(d, e.line, "bios", name, map[bool]string{true: "on", false: "off"}[r.boolean(e.value, "spec.firmware."+e.key)])
		}
	}
}

// hostResources read the spec's fields of the kinds that belong to the BareMetalHost of the same name.
var hostResources = map[string]func(r *Reader, host *draft, field entry, status *yaml.Node){
	"hostfirmwaresettings":   (*Reader).readFirmwareSettings,
	"hostfirmwarecomponents": (*Reader).readFirmwareComponents,
	"hostupdatepolicy":       (*Reader).readUpdatePolicy,
}

func (r *Reader) readHostResource(kind string, line int, entries []entry) {
	host := &draft{identity: identity{api.KindHost, r.kubernetesRef(r.entries(lookup(entries, "metadata"), "metadata"))}}
	host.Scope = api.Scope{Tenant: r.opts.Scope.Tenant, Namespace: cmp.Or(host.Namespace, r.opts.Scope.Namespace)}
	faults := len(r.result.Faults)
	if host.Name == "" {
		r.fault(line, "this %s has no name", kind)
	}
	for _, e := range entries {
		if !slices.Contains([]string{"apiversion", "kind", "metadata", "spec", "status"}, fold(e.key)) {
			r.fault(e.line, "a %s has no field %.60q; does it belong below spec?", kind, e.key)
		}
	}
	for _, e := range r.entries(lookup(entries, "spec"), "spec") {
		if !isNull(e.value) {
			hostResources[fold(kind)](r, host, e, lookup(entries, "status"))
		}
	}
	host.broken = len(r.result.Faults) > faults
}

func (r *Reader) readFirmwareSettings(host *draft, e entry, _ *yaml.Node) {
	if fold(e.key) != "settings" {
		r.unsupported(e, "spec.", "")
		return
	}
	for _, setting := range r.entries(e.value, "spec.settings") {
		r.declare(host, setting.line, "bios", setting.key, r.convert(setting.value, textMap.Elem(), "spec.settings."+setting.key))
	}
}

// readFirmwareComponents can take only a version from an update, and only from one that Metal3 has made.
func (r *Reader) readFirmwareComponents(host *draft, e entry, status *yaml.Node) {
	if fold(e.key) != "updates" {
		r.unsupported(e, "spec.", "")
		return
	}
	// byComponent returns one field of each entry of a list.
	byComponent := func(list *yaml.Node, path, key string) map[string]string {
		values := map[string]string{}
		if list.Kind != yaml.SequenceNode && !isNull(list) {
			r.fault(list.Line, "%s: want a list", path)
			return nil
		}
		for _, item := range list.Content {
			fields := r.entries(item, path)
			values[strings.ToUpper(r.scalar(lookup(fields, "component"), path+".component"))] = r.scalar(lookup(fields, key), path+"."+key)
		}
		return values
	}
	reported := r.entries(status, "status")
	wanted, made := byComponent(e.value, "spec.updates", "url"), byComponent(lookup(reported, "updates"), "status.updates", "url")
	versions := byComponent(lookup(reported, "components"), "status.components", "lastVersionFlashed")
	const instead = "'hostctl profile set --firmware COMPONENT=VERSION,url=URL,checksum=SUM' declares it"
	var files []any
	for _, component := range slices.Sorted(maps.Keys(wanted)) {
		if version := versions[component]; version != "" && made[component] == wanted[component] && (component == api.ComponentBIOS || component == api.ComponentBMC) {
			files = append(files, object{"component": component, "version": version})
			r.note(e.line, "the version of %s that Metal3 flashed is declared, and its url is left out, since it has no checksum; %s", component, instead)
		} else {
			r.note(e.line, "the update of %.60q is left out, since it has no version and no checksum; %s", component, instead)
		}
	}
	if len(files) > 0 {
		r.declare(host, e.line, "firmware", "", files)
	}
}

func (r *Reader) readUpdatePolicy(_ *draft, e entry, _ *yaml.Node) {
	instead := "hostd changes a machine only at 'hostctl host conform'"
	if strings.EqualFold(e.value.Value, "onReboot") {
		instead += ", which with --allow-reboot also takes a provisioned host"
	}
	r.unsupported(e, "a HostUpdatePolicy's spec.", instead)
}

// addProfiles makes the profiles of the declarations, and has their hosts name them.
func (r *Reader) addProfiles() {
	hosts, profiles := map[api.Ref][]*draft{}, map[api.Ref]*draft{}
	for _, d := range r.drafts {
		if d.kind == api.KindHost {
			hosts[d.Ref] = append(hosts[d.Ref], d)
		}
	}
	for _, one := range r.declarations {
		ref := one.host.Ref
		if r.file = one.at.File; one.host.broken {
			continue
		}
		if len(hosts[ref]) == 0 { // it may be enrolled already, and if it is not, the daemon says so
			r.draft(api.KindHost, one.at.Line, func(d *draft) { d.Ref, hosts[ref] = ref, []*draft{d} })
		}
		if profiles[ref] == nil {
			r.draft(api.KindProfile, one.at.Line, func(p *draft) {
				p.Ref, profiles[ref] = ref.Ref(ref.Name+metal3Suffix), p
				r.nameProfile(hosts[ref], p)
			})
		}
		into, key := profiles[ref].spec, one.field
		if one.key != "" {
			if into[key] == nil {
				into[key] = object{}
			}
			into, key = into[key].(object), one.key
		}
		if earlier, twice := into[key]; twice && !reflect.DeepEqual(earlier, one.value) {
			r.fault(one.at.Line, "host %.80q is given %.80s twice, and the two differ", ref.Name, key)
		}
		into[key] = one.value
	}
}

func (r *Reader) nameProfile(hosts []*draft, p *draft) {
	r.note(p.at.Line, "BIOS settings, RAID and firmware go into the profile HOST%s; no machine is changed until 'hostctl host conform'", metal3Suffix)
	for _, h := range hosts {
		if other := h.spec.text("profile"); other != "" && other != p.Name {
			r.fault(p.at.Line, "host %.80q names the profile %.80q (%s), so it cannot have this too", h.Name, other, h.at)
		}
		h.spec["profile"] = p.Name
		// Metal3 switches Secure Boot on for this boot mode. For the others it is not declared.
		if secure, given := h.spec["secureBoot"].(bool); given && h.metal3 {
			p.spec["secureBoot"] = map[bool]any{true: true}[secure]
		}
	}
}
