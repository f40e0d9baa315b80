package kinds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// contents is all of an object that an apply can change.
type contents struct {
	shown []byte // as JSON
	// hidden has the secrets, by field. One that cannot be opened reads as empty, and so differs from any new one.
	hidden map[string]string
}

func contentsOf[Spec any](o record.Object, spec Spec, hidden map[string]string) contents {
	return contents{hidden: hidden, shown: record.JSON(struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Spec        Spec              `json:"spec"`
	}{o.Metadata().Labels, o.Metadata().Annotations, spec})}
}

func scopeContents(_ rules.Snapshot, scope *record.Scope) contents {
	return contentsOf(scope, struct{}{}, nil)
}

func credentialContents(s rules.Snapshot, c *record.Credential) contents {
	login, _ := s.Login(c.UID)
	key, _ := c.OpenIPMIKey(s.Key)
	return contentsOf(c, api.CredentialSpec{Username: c.Username}, map[string]string{"spec.password": login.Password.Reveal(), "spec.ipmiKey": key.Reveal()})
}

func hostContents(s rules.Snapshot, h *record.Host) contents {
	hidden := map[string]string{}
	if login, err := s.Login(h.Link.Credential); err == nil {
		hidden["login"] = string(record.JSON(login))
	}
	return contentsOf(h, h.Spec, hidden)
}

func imageContents(s rules.Snapshot, i *record.Image) contents {
	from, _ := i.Origin.Open(s.Key, i.UID)
	hidden := map[string]string{"spec.password": from.Login.Password.Reveal()}
	_, hidden["spec.url query"], _ = strings.Cut(from.URL, "?")
	_, hidden["spec.checksum query"], _ = strings.Cut(from.Checksum, "?")
	_, hidden["spec.initrd query"], _ = strings.Cut(from.Initrd, "?")
	_, hidden["spec.initrdChecksum query"], _ = strings.Cut(from.InitrdChecksum, "?")
	return contentsOf(i, i.Spec, hidden)
}

func profileContents(s rules.Snapshot, p *record.Profile) contents {
	whole, _ := p.Whole.Open(s.Key, p.UID)
	hidden := map[string]string{"spec.biosPassword": whole.BIOSPassword.Reveal()}
	for _, f := range whole.Firmware {
		_, hidden["spec.firmware."+f.Component+".url query"], _ = strings.Cut(f.URL, "?")
		_, hidden["spec.firmware."+f.Component+".checksum query"], _ = strings.Cut(f.Checksum, "?")
	}
	return contentsOf(p, p.Spec, hidden)
}

// restateCredential leaves out a password or key that is the stored one, since
// setting it again would make hostd try a login that a BMC has rejected.
func restateCredential(a *applying, old *record.Credential, patch *rules.Patch) error {
	stored, err := a.Login(old.UID)
	if given := a.passwords[old.Ref]; err == nil && given != nil && given.Password == stored.Password {
		patch.Spec = editText(patch.Spec, func(string) string { return "" }, "password")
	}
	if key, _ := old.OpenIPMIKey(a.Key); key != "" {
		patch.Spec = editText(patch.Spec, func(given string) string {
			if given == key.Reveal() {
				return ""
			}
			return given
		}, "ipmiKey")
	}
	return nil
}

// restateHost leaves out a login that is the stored one, for the same reason.
func restateHost(a *applying, old *record.Host, patch *rules.Patch) error {
	if a.call.Confined {
		return nil // a tenant's login is refused whether it is right or wrong, so that it cannot test a guess
	}
	named := patch.BMC()
	if named.Credential != "" && named.Credential != old.Spec.BMC.Credential && patch.Login != nil {
		return rules.ErrTwoLogins
	}
	patch.Restated = a.passwords[old.Scope.Ref(cmp.Or(named.Credential, old.Spec.BMC.Credential))]
	stored, err := a.Login(old.Link.Credential)
	if address := strings.TrimSpace(named.Address); err == nil && patch.Login != nil && stored == *patch.Login && (address == "" || address == old.Spec.BMC.Address) {
		patch.Login = nil
	}
	return nil
}

// restateClaim spells URLs as a claim's spec shows them, so that the same file is no change.
func restateClaim(_ *applying, _ *record.Claim, patch *rules.Patch) error {
	patch.Spec = editText(patch.Spec, record.WithoutQuery, "image", "checksum")
	return nil
}

// editText changes strings in a JSON object. Anything else is left for the patch to refuse.
func editText(object json.RawMessage, change func(string) string, keys ...string) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return object
	}
	for _, key := range keys {
		var text string
		if json.Unmarshal(fields[key], &text) == nil && text != "" {
			fields[key] = record.JSON(change(text))
		}
	}
	return record.JSON(fields)
}

func (c contents) diff(after contents) (diff []api.Difference) {
	const longest = 200
	if !bytes.Equal(c.shown, after.shown) {
		from, to := c.fields(), after.fields()
		for _, field := range differing(from, to) {
			diff = append(diff, api.Difference{Field: field, From: record.Clip(from[field], longest), To: record.Clip(to[field], longest)})
		}
	}
	for _, field := range differing(c.hidden, after.hidden) {
		diff = append(diff, api.Difference{Field: field, Hidden: true})
	}
	return diff
}

func differing(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return a[key] == b[key] })
}

// fields has each value by its path. No value is empty, so a field that comes or goes is a difference.
func (c contents) fields() map[string]string {
	fields := map[string]string{}
	var add func(path string, value any)
	add = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			// These two mean something even when empty: a grant with no quota, and DHCP for the agent.
			if len(value) == 0 && (strings.HasPrefix(path, "spec.tenants.") || path == "spec.agentNetwork") {
				fields[path] = "{}"
			}
			for key, inner := range value {
				add(strings.TrimPrefix(path+"."+key, "."), inner)
			}
		case []any:
			if len(value) == 0 && path == "spec.raid.volumes" { // which has a conform delete them all
				fields[path] = "[]"
			}
			for i, inner := range value {
				add(fmt.Sprintf("%s[%d]", path, i), inner)
			}
		case nil:
		default:
			fields[path] = cmp.Or(fmt.Sprint(value), `""`)
		}
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(c.shown))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // it is our own JSON, or nothing
	add("", root)
	return fields
}
