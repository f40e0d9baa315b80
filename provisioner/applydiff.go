package provisioner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// patchFor turns an item into a patch of old. It leaves out a password that is
// the stored one, since setting it would make hostd try a rejected login again.
func (a *applying) patchFor(item api.ApplyItem, old object) (mergePatch, error) {
	patch := mergePatch{Labels: item.Labels, Annotations: item.Annotations, Spec: item.Spec, Login: item.Login}
	switch old := old.(type) {
	case *credentialRecord:
		stored, err := a.p.login(a.state, old.UID)
		if given := a.restated[old.Ref]; err == nil && given != nil && given.Password == stored.Password {
			patch.Spec = editText(patch.Spec, func(string) string { return "" }, "password")
		}
	case *hostRecord:
		if a.call.Confined {
			break // its login is refused, right or wrong
		}
		var named struct{ BMC api.BMC }
		_ = json.Unmarshal(item.Spec, &named) // the patch reports what is wrong
		credential, address := old.Spec.BMC.Credential, strings.TrimSpace(named.BMC.Address)
		if named.BMC.Credential != "" && named.BMC.Credential != credential {
			if credential = named.BMC.Credential; item.Login != nil {
				return patch, api.Errorf(api.CodeInvalid, "give either a username and password or the name of a credential, not both")
			}
		}
		patch.restated = a.restated[old.Scope.Ref(credential)]
		if item.Login == nil {
			break
		}
		stored, err := a.p.login(a.state, old.Link.Credential)
		if err == nil && stored == *item.Login && (address == "" || address == old.Spec.BMC.Address) {
			patch.Login = nil
		}
	case *claimRecord:
		patch.Spec = editText(patch.Spec, func(url string) string { return origin{URL: url}.shown().URL }, "image", "checksum")
	}
	return patch, nil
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
			fields[key] = mustJSON(change(text))
		}
	}
	return mustJSON(fields)
}

// contents is all of an object that an apply can change.
type contents struct {
	shown  []byte // as JSON
	hidden map[string]string
}

func (tx *txn) contentsOf(o object) contents {
	shown := struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Spec        json.RawMessage   `json:"spec,omitempty"`
	}{Labels: o.meta().Labels, Annotations: o.meta().Annotations}
	hidden := map[string]string{}
	// A secret that cannot be opened reads as empty, and so differs from any new one.
	switch r := o.(type) {
	case *credentialRecord:
		login, _ := tx.p.login(tx.state, r.UID)
		shown.Spec, hidden["spec.password"] = mustJSON(api.CredentialSpec{Username: r.Username}), login.Password.Reveal()
	case *hostRecord:
		shown.Spec = mustJSON(r.Spec)
		if login, err := tx.p.login(tx.state, r.Link.Credential); err == nil {
			hidden["login"] = string(mustJSON(login))
		}
	case *imageRecord:
		from, _ := r.Origin.open(tx.p.key, r.UID)
		shown.Spec, hidden["spec.password"] = mustJSON(r.Spec), from.Login.Password.Reveal()
		_, hidden["spec.url query"], _ = strings.Cut(from.URL, "?")
		_, hidden["spec.checksum query"], _ = strings.Cut(from.Checksum, "?")
	case *poolRecord:
		shown.Spec = mustJSON(r.Spec)
	case *claimRecord:
		shown.Spec = mustJSON(r.Spec)
	}
	return contents{mustJSON(shown), hidden}
}

func (c contents) diff(after contents) (diff []api.Difference) {
	const longest = 200
	if !bytes.Equal(c.shown, after.shown) {
		from, to := c.fields(), after.fields()
		for _, field := range differing(from, to) {
			diff = append(diff, api.Difference{Field: field, From: clip(from[field], longest), To: clip(to[field], longest)})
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

// fields has each value by its path. None is empty, so that one that comes or goes is a difference.
func (c contents) fields() map[string]string {
	fields := map[string]string{}
	var add func(path string, value any)
	add = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			// These two say something by being there: a grant with no quota, and DHCP for the agent.
			if len(value) == 0 && (strings.HasPrefix(path, "spec.tenants.") || path == "spec.agentNetwork") {
				fields[path] = "{}"
			}
			for key, inner := range value {
				add(strings.TrimPrefix(path+"."+key, "."), inner)
			}
		case []any:
			for i, inner := range value {
				add(fmt.Sprintf("%s[%d]", path, i), inner)
			}
		case nil:
		default:
			if fields[path] = fmt.Sprint(value); fields[path] == "" {
				fields[path] = `""`
			}
		}
	}
	var root any
	decoder := json.NewDecoder(bytes.NewReader(c.shown))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // it is our own JSON, or nothing
	add("", root)
	return fields
}

// startedBy returns the operation that a change has started, if it is one that can be waited for.
func startedBy(before, after object) string {
	switch r := after.(type) {
	case *hostRecord:
		if old, _ := before.(*hostRecord); !r.Life.Task.Paused && (old == nil || old.Operation != r.Operation || old.Life.Task.Paused) {
			return r.Operation
		}
	case *claimRecord:
		if before == nil {
			return r.Operation
		}
	}
	return ""
}

// setInMotion returns the hosts that changes lead to be booted, and those where
// they let an earlier request write or wipe: one that had stopped, or a claim that waited.
func (tx *txn) setInMotion(changes []change) (boots, resumes []api.Ref) {
	working := func(h *hostRecord) bool {
		return h != nil && h.Life.Busy() && !h.Life.Task.Halted && !h.Life.Task.Paused
	}
	seen, newClaims := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		if claim, ok := c.after.(*claimRecord); ok && c.before == nil {
			newClaims[claim.UID] = true
		}
	}
	for _, c := range changes {
		h, ok := c.after.(*hostRecord)
		if !ok || seen[h.UID] {
			continue
		}
		seen[h.UID] = true
		old, _ := c.before.(*hostRecord)
		switch h = tx.host(h.UID); {
		case !working(h):
		case !h.Life.Registered:
			if h.Spec.Inspect == api.InspectAgent && !h.Spec.Adopt && !h.Spec.Protected && !h.Link.Capabilities.ByHand() && !h.Life.Deleting() {
				boots = append(boots, h.Ref)
			}
		case !working(old), old.Hold == nil && h.Hold != nil:
			state := h.Life.State
			if state == api.StateProvisioning || statemachine.NeedsRamdisk(h.Life, tx.p.env(tx.state, h)) {
				boots = append(boots, h.Ref)
			}
			if (h.Hold == nil || !newClaims[h.Hold.UID]) &&
				(state == api.StateProvisioning || state == api.StateDeprovisioning || state == api.StateCleaning) {
				resumes = append(resumes, h.Ref)
			}
		}
	}
	return boots, resumes
}
