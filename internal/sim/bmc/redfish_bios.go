package bmc

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	registriesPath     = rootPath + "/Registries"
	clearPendingSuffix = "/Actions/Oem/DellManager.ClearPending"
)

var jobScheduled = refusal{http.StatusBadRequest, "IDRAC.2.9.SYS011", "Pending values are committed already, so no more can be set."}

func (p *profile) biosPath() string {
	if p.bios().lowerCase {
		return strings.ToLower(p.systemPath() + "/Bios")
	}
	return p.systemPath() + "/Bios"
}

func (p *profile) biosSettingsPath() string { return p.biosPath() + "/" + p.bios().settings }
func (p *profile) secureBootPath() string   { return p.systemPath() + "/SecureBoot" }

// biosTarget is the resource that takes a PATCH of attributes.
func (p *profile) biosTarget() string {
	if p.bios().patchesBIOS {
		return p.biosPath()
	}
	return p.biosSettingsPath()
}

func (p *profile) biosRoutes(private router) {
	for _, at := range []string{p.biosPath(), p.biosSettingsPath(), p.secureBootPath()} {
		private("GET "+at, CallRead, exchange.checkBIOSLicence, exchange.read)
	}
	private("PATCH "+p.biosTarget(), CallBIOS, exchange.checkBIOSLicence, exchange.checkETag, slowly(withBody(exchange.patchBIOS)))
	private("PATCH "+p.secureBootPath(), CallBIOS, exchange.checkBIOSLicence, exchange.checkETag, slowly(withBody(exchange.patchSecureBoot)))
	if p.isDell {
		private("POST "+p.biosSettingsPath()+clearPendingSuffix, CallBIOS, withBody(exchange.clearPending))
	}
}

func (x exchange) checkBIOSLicence() answer {
	if x.Faults().Unlicensed {
		return refusal{http.StatusForbidden, "SMC.1.0.OemLicenseNotPassed", "This needs the DCMS licence."}
	}
	return nil
}

// slowly keeps back the answer to a write while Faults.SlowBIOS is set.
func slowly(write step) step {
	return func(x exchange) answer {
		a := write(x)
		if x.Faults().SlowBIOS && !x.pause(x.r.Context(), func(f Faults) bool { return f.SlowBIOS }) {
			panic(http.ErrAbortHandler)
		}
		return a
	}
}

// describeBIOS adds to the system, which is read often.
func (b *BMC) describeBIOS(system object) { system["Bios"] = link(b.profile.biosPath()) }

// addBIOS adds what a request of the path at needs.
func (b *BMC) addBIOS(t tree, at string) {
	p, w := b.profile, b.profile.bios()
	t[rootPath]["Registries"] = link(registriesPath)
	about := registriesPath + "/" + w.registryID
	file := cmp.Or(w.registryFile, about+"/"+w.registryID)
	serial := b.machine.Hardware().System.Serial
	b.mu.Lock()
	defer b.mu.Unlock()
	switch at {
	case p.biosPath():
		t[at] = b.biosResource(serial)
	case p.biosSettingsPath():
		t[at] = b.biosSettings(serial)
	case p.secureBootPath():
		t[at] = b.secureBootResource()
	case file:
		t[at] = b.attributeRegistry(at)
	case registriesPath, about:
		var files []object
		if !b.faults.NoRegistry {
			files = append(files, resource(about, "MessageRegistryFile.v1_1_3", "BIOS attribute registry", object{
				"Registry": w.registryID, "Languages": []string{"en"}, "Location": []object{{"Language": "en", "Uri": file}},
			}))
		}
		t.collect(registriesPath, "MessageRegistryFile", files...)
	}
}

// encode gives a value its JSON type.
func (a *attribute) encode(value string) any {
	switch a.kind {
	case typePassword:
		return nil
	case typeInteger, typeBoolean:
		return json.RawMessage(value)
	}
	return value
}

// attributeValues needs b.mu, as do the other methods that make these resources.
func (b *BMC) attributeValues(serial string, setting func(string) string) object {
	values := object{}
	for _, a := range b.profile.bios().attributes {
		value := setting(a.name)
		if a.readOnly {
			value = b.setting(a.name)
		}
		if a.serial {
			value = cmp.Or(value, serial)
		}
		if !a.unlisted {
			values[a.name] = a.encode(value)
		}
	}
	return values
}

func (b *BMC) biosResource(serial string) object {
	p, w := b.profile, b.profile.bios()
	bios := resource(p.biosPath(), "Bios.v1_2_0", "BIOS", object{"Attributes": b.attributeValues(serial, b.setting)})
	if w.registryName != "" {
		bios["AttributeRegistry"] = w.registryName
	}
	settings := object{"@odata.type": "#Settings.v1_3_3.Settings", "SettingsObject": link(p.biosSettingsPath())}
	if w.lowerCase {
		settings["SettingsObject"] = link(p.biosSettingsPath() + "/")
	}
	if w.applyTimes != nil {
		settings["SupportedApplyTimes"] = w.applyTimes
	}
	if w.reports && !b.bios.appliedAt.IsZero() {
		messages := []object{}
		for _, name := range b.bios.rejected {
			messages = append(messages, object{"MessageId": "Base.1.0.PropertyNotWritable", "MessageArgs": []string{name}})
		}
		if p.errors == errorsTerse { // iLO always ends with this
			messages = append(messages, object{"MessageId": "Base.1.0.Success"})
		}
		settings["Time"], settings["Messages"] = b.bios.appliedAt.UTC().Format(time.RFC3339Nano), messages
	}
	if !w.unlinked {
		bios["@Redfish.Settings"] = settings
	}
	return bios
}

func (b *BMC) biosSettings(serial string) object {
	p, w, values := b.profile, b.profile.bios(), b.attributeValues(serial, b.nextSetting)
	if !w.listsAll {
		maps.DeleteFunc(values, func(name string, _ any) bool {
			_, staged := b.bios.staged[name]
			return !staged
		})
	}
	settings := resource(p.biosSettingsPath(), "Bios.v1_2_0", "Pending BIOS settings", nil)
	if len(values) > 0 || !w.keepsKeys {
		settings["Attributes"] = values
	}
	if p.isDell {
		settings["Actions"] = object{"Oem": object{
			"DellManager.v1_0_0#DellManager.ClearPending": object{"target": p.biosSettingsPath() + clearPendingSuffix},
		}}
	}
	return settings
}

func (b *BMC) attributeRegistry(at string) object {
	w := b.profile.bios()
	entries, dependencies := []object{}, []object{}
	for _, a := range w.attributes {
		if a.unlisted {
			continue
		}
		entries = append(entries, b.registryEntry(a))
		if a.lock == nil {
			continue
		}
		condition, property := "EQU", "ReadOnly"
		if a.lock.unless {
			condition = "NEQ"
		}
		if w.unlocksLater {
			property = "GrayOut"
		}
		dependencies = append(dependencies, object{"DependencyFor": a.name, "Type": "Map", "Dependency": object{
			"MapFrom": []object{{
				"MapFromAttribute": a.lock.by, "MapFromProperty": "CurrentValue", "MapFromCondition": condition,
				"MapFromValue": w.find(a.lock.by).encode(a.lock.value),
			}},
			"MapToAttribute": a.name, "MapToProperty": property, "MapToValue": true,
		}})
	}
	return resource(at, "AttributeRegistry.v1_3_6", "BIOS attribute registry", object{
		"Id": cmp.Or(w.registryName, w.registryID), "Language": "en", "RegistryVersion": "1.0.0", "OwningEntity": cmp.Or(b.profile.maker, "hostd"),
		"RegistryEntries": object{"Attributes": entries, "Dependencies": dependencies},
	})
}

func (b *BMC) registryEntry(a attribute) object {
	w := b.profile.bios()
	entry := object{
		"AttributeName": a.name, "DisplayName": strings.ReplaceAll(a.name, "_", " "), "Type": a.kind,
		"ReadOnly": a.readOnly || b.profile.isDell && a.isLocked(b.setting), "Immutable": a.readOnly,
	}
	switch a.kind {
	case typeEnumeration:
		var values []object
		for i, value := range a.values {
			name, shown := value, value+" (as shown)"
			if w.numbersValues {
				name, shown = strconv.Itoa(i), value
			}
			values = append(values, object{"ValueName": name, "ValueDisplayName": shown})
		}
		entry["Value"] = values
	case typeInteger:
		entry["LowerBound"], entry["UpperBound"] = a.min, a.max
	case typeString, typePassword:
		entry["MinLength"], entry["MaxLength"] = a.min, a.max
	case typeBoolean:
	}
	if w.marksUnique && a.serial {
		entry["IsSystemUniqueProperty"] = true
	}
	if w.marksReset {
		entry["ResetRequired"] = true
	}
	return entry
}

type biosRequest struct {
	Attributes map[string]json.RawMessage
	ApplyTime  *struct {
		Type      string `json:"@odata.type"`
		ApplyTime string
	} `json:"@Redfish.SettingsApplyTime"`
}

// decode checks each value's JSON type, and returns the values as text.
func (w *biosWays) decode(req biosRequest) (map[string]string, answer) {
	values := map[string]string{}
	for name, raw := range req.Attributes {
		a, value := w.find(name), string(raw)
		quoted := strings.HasPrefix(value, `"`) && json.Unmarshal(raw, &value) == nil
		switch {
		case a == nil || a.unlisted:
			return nil, refusal{http.StatusBadRequest, cmp.Or(w.unknownID, "PropertyUnknown"), name}
		case a.readOnly || a.kind == typePassword:
			return nil, refusal{http.StatusBadRequest, "PropertyNotWritable", name}
		case quoted == (a.kind == typeInteger || a.kind == typeBoolean):
			return nil, refusal{http.StatusBadRequest, "PropertyValueTypeError", name}
		case !a.allows(value):
			return nil, refusal{http.StatusBadRequest, "PropertyValueNotInList", name}
		}
		values[name] = value
	}
	return values, nil
}

func (x exchange) patchBIOS(req biosRequest) answer {
	w := x.profile.bios()
	values, refused := w.decode(req)
	switch {
	case refused != nil:
		return refused
	case req.ApplyTime != nil && w.noApplyTime:
		return refusal{http.StatusBadRequest, "PropertyUnknown", "@Redfish.SettingsApplyTime"}
	case req.ApplyTime != nil && !slices.Contains(w.applyTimes, req.ApplyTime.ApplyTime):
		return refusal{http.StatusBadRequest, "PropertyValueNotInList", "ApplyTime"}
	case x.inPOST():
		return refusal{http.StatusBadRequest, "iLO.2.15.UnableToModifyDuringSystemPOST", "Attributes"}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	token := fmt.Sprintf("%X", sha256.Sum256([]byte(x.bios.password.Reveal())))
	switch {
	case w.wantsToken && x.bios.password != "" && x.r.Header.Get("X-HPRESTFULAPI-AuthToken") != token:
		return refusal{http.StatusBadRequest, "iLO.2.15.TokenRequired", "X-HPRESTFULAPI-AuthToken"}
	case x.profile.isDell && x.hasBIOSJob():
		return jobScheduled
	}
	for name, value := range values {
		put(&x.bios.staged, name, value)
	}
	if !x.profile.isDell {
		return reply{http.StatusOK, object{}}
	}
	// iDRAC judges locks by all the new values together, and drops what is locked without a word.
	locked := slices.DeleteFunc(slices.Collect(maps.Keys(values)), func(name string) bool { return !w.find(name).isLocked(x.nextSetting) })
	for _, name := range locked {
		delete(x.bios.staged, name)
	}
	if req.ApplyTime == nil || !x.hasPendingSettings() {
		return reply{http.StatusOK, object{}}
	}
	return x.accepted(x.biosJob())
}

func (x exchange) clearPending(struct{}) answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.hasBIOSJob() {
		return jobScheduled
	}
	x.bios.staged = nil
	return reply{http.StatusOK, object{}}
}

func (b *BMC) secureBootResource() object {
	w, wish := b.profile.bios(), b.nextSetting
	if b.profile.isDell { // it keeps the old value until its job has run
		wish = b.setting
	}
	current, mode := "Disabled", "UserMode"
	if b.enforcesSecureBoot() {
		current = "Enabled"
	}
	if b.faults.SetupMode {
		mode = "SetupMode"
	}
	return resource(b.profile.secureBootPath(), "SecureBoot.v1_1_0", "Secure Boot", object{
		"SecureBootEnable": wish(w.secureBoot) == w.either(w.secureBoot, true), "SecureBootCurrentBoot": current, "SecureBootMode": mode,
	})
}

func (x exchange) patchSecureBoot(req struct{ SecureBootEnable *bool }) answer {
	w := x.profile.bios()
	if req.SecureBootEnable == nil {
		return refusal{http.StatusBadRequest, "PropertyMissing", "SecureBootEnable"}
	}
	if x.inPOST() {
		return refusal{http.StatusBadRequest, "iLO.2.15.UnableToModifyDuringSystemPOST", "SecureBootEnable"}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case w.wantsPresent && !x.bios.present:
		return lenovoVerdict("PhysicalPresenceError", "Physical presence has not been asserted.")
	case x.hasBIOSJob() && x.bios.job.state == jobRunning && x.profile.isDell:
		return jobScheduled
	case *req.SecureBootEnable && w.find(w.secureBoot).isLocked(x.nextSetting):
		return refusal{http.StatusBadRequest, "PropertyNotWritable", "Secure Boot needs the UEFI boot mode."}
	}
	put(&x.bios.staged, w.secureBoot, w.either(w.secureBoot, *req.SecureBootEnable))
	switch {
	case w.wantsPresent:
		return lenovoVerdict("RebootRequired", "The change takes effect at the next boot.")
	case x.profile.isDell && x.hasPendingSettings():
		x.biosJob()
	}
	return reply{http.StatusOK, object{}}
}

// lenovoVerdict is a 200, whether or not the change was taken.
func lenovoVerdict(id, text string) answer {
	return reply{http.StatusOK, object{"@Message.ExtendedInfo": []object{{"MessageId": "ExtendedError.1.2." + id, "Message": text, "Severity": "Warning"}}}}
}

// assertPresence takes Lenovo's PATCH of the system that asserts remote physical presence, and passes on any other.
func (x exchange) assertPresence() answer {
	var req struct {
		Oem struct {
			Lenovo struct{ TPMSettings struct{ AssertRPP *bool } }
		}
	}
	if !x.profile.bios().wantsPresent || json.Unmarshal(x.body, &req) != nil || req.Oem.Lenovo.TPMSettings.AssertRPP == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.faults.NoPresence {
		return refusal{http.StatusBadRequest, "PropertyNotWritable", "Remote physical presence is turned off."}
	}
	x.bios.present = *req.Oem.Lenovo.TPMSettings.AssertRPP
	return noContent
}
