package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/base/bytesize"
	"github.com/hostd-project/hostd/internal/cli/manifest"
)

// profileFlags are the flags that profile add and profile set share.
type profileFlags struct {
	// editing allows the forms that remove something.
	editing bool

	bios map[string]*string // nil removes
	// expect has the JSON names of api.Contents. Nil removes.
	expect map[string]any
	// firmware is in the order given. An entry with no version removes its component.
	firmware     []api.FirmwareFile
	secureBoot   *bool
	raid         *api.RAID
	noVolumes    bool
	passwordFile string
}

func (p *profileFlags) register(cmd *cobra.Command) {
	p.bios, p.expect = map[string]*string{}, map[string]any{}
	f := cmd.Flags()
	f.Func("bios", "declare the BIOS setting `K=V`"+when(p.editing, ", or remove it with K-")+"; repeatable", p.setBIOS)
	f.StringVar(&p.passwordFile, "password-file", "", "read the set-up password that the BIOS already has from `FILE`; - is stdin")
	f.Func("secure-boot", "declare Secure Boot `on|off`", p.setSecureBoot)
	f.Func("volume", "declare a RAID volume by `K=V`[,K=V], where K is "+strings.Join(volumeKeys, ", ")+"; repeatable, and a conform deletes any other", p.addVolume)
	f.BoolVar(&p.noVolumes, "no-volumes", false, "declare that there is no RAID volume, so that a conform deletes them all")
	f.Func("firmware", "declare `COMPONENT=VERSION`[,url=URL,checksum=SUM]"+when(p.editing, ", or remove it with COMPONENT-")+"; repeatable", p.addFirmware)
	f.Func("expect", "expect the contents `K=V`, where K is "+strings.Join(expectKeys, ", ")+when(p.editing, ", or remove one with K-")+"; repeatable", p.setExpect)
	cmd.MarkFlagsMutuallyExclusive("volume", "no-volumes")
}

// removed returns the K of K-.
func (p *profileFlags) removed(text string) (string, bool) {
	key, removes := strings.CutSuffix(text, "-")
	return key, removes && p.editing && key != "" && !strings.Contains(key, "=")
}

// setBIOS takes one pair, since a value such as a boot order can hold commas.
func (p *profileFlags) setBIOS(text string) error {
	if name, removes := p.removed(text); removes {
		p.bios[name] = nil
		return nil
	}
	name, value, sets := strings.Cut(text, "=")
	if !sets || name == "" {
		return errors.New("want NAME=VALUE" + when(p.editing, ", or NAME- to remove"))
	}
	p.bios[name] = &value
	return nil
}

func (p *profileFlags) setSecureBoot(text string) error {
	switch {
	case text == "on", text == "off":
		p.secureBoot = new(text == "on")
	case text != "" || !p.editing:
		return errors.New("want on or off")
	}
	return nil
}

// keyedValues reads K=V[,K=V]. A value may hold commas, so one separates pairs only before a K=.
func keyedValues(text string, keys []string) (map[string]string, error) {
	values, last := map[string]string{}, ""
	for part := range strings.SplitSeq(text, ",") {
		key, value, isPair := strings.Cut(part, "=")
		known := slices.IndexFunc(keys, func(k string) bool { return strings.EqualFold(k, strings.ReplaceAll(key, "-", "")) })
		switch {
		case last != "" && (!isPair || known < 0 && last == "url"):
			values[last] += "," + part
		case known < 0 || value == "":
			return nil, errors.New("want K=V, where K is " + strings.Join(keys, ", "))
		case values[keys[known]] != "":
			return nil, fmt.Errorf("%s is given twice", keys[known])
		default:
			last = keys[known]
			values[last] = value
		}
	}
	return values, nil
}

var volumeKeys = []string{"level", "name", "sizeGiB", "controller", "drives", "driveCount", "rotational"}

func (p *profileFlags) addVolume(text string) error {
	if text == "" && p.editing {
		return nil
	}
	given, err := keyedValues(text, volumeKeys)
	if err != nil {
		return err
	}
	v := api.VolumeSpec{Name: given["name"], Level: manifest.RAIDLevel(given["level"]), Controller: given["controller"]}
	if v.Level == "" {
		return errors.New("it needs a level")
	}
	if drives := given["drives"]; drives != "" {
		v.Drives = strings.Split(drives, ",")
	}
	if v.SizeGiB, err = strconv.ParseInt(cmp.Or(given["sizeGiB"], "0"), 10, 64); err != nil {
		return errors.New("sizeGiB is a whole number")
	}
	if v.DriveCount, err = strconv.Atoi(cmp.Or(given["driveCount"], "0")); err != nil {
		return errors.New("driveCount is a whole number")
	}
	if text := given["rotational"]; text != "" {
		v.Rotational = new(bool)
		if *v.Rotational, err = strconv.ParseBool(text); err != nil {
			return errors.New("rotational is true or false")
		}
	}
	p.raid = cmp.Or(p.raid, &api.RAID{})
	p.raid.Volumes = append(p.raid.Volumes, v)
	return nil
}

func volumeSpecText(v api.VolumeSpec) string {
	text := join(",", "level="+string(v.Level), prefixed("name=", v.Name), when(v.SizeGiB != 0, fmt.Sprint("sizeGiB=", v.SizeGiB)),
		prefixed("controller=", v.Controller), prefixed("drives=", strings.Join(v.Drives, ",")), countText("driveCount=", v.DriveCount))
	if v.Rotational != nil {
		text += fmt.Sprint(",rotational=", *v.Rotational)
	}
	return text
}

func (p *profileFlags) addFirmware(text string) error {
	component, removes := p.removed(text)
	var given map[string]string
	if !removes {
		var rest string
		var err error
		component, rest, _ = strings.Cut(text, "=")
		if given, err = keyedValues("version="+rest, []string{"version", "url", "checksum"}); err != nil || component == "" {
			return errors.New("want COMPONENT=VERSION[,url=URL,checksum=SUM]" + when(p.editing, ", or COMPONENT- to remove"))
		}
	}
	if slices.ContainsFunc(p.firmware, sameComponent(component)) {
		return fmt.Errorf("%s is given twice", component)
	}
	p.firmware = append(p.firmware, api.FirmwareFile{Component: component, Version: given["version"], URL: given["url"], Checksum: given["checksum"]})
	return nil
}

func sameComponent(name string) func(api.FirmwareFile) bool {
	return func(f api.FirmwareFile) bool { return strings.EqualFold(f.Component, name) }
}

var expectKeys = []string{"model", "cpuModel", "cpus", "memory", "dimms", "gpus", "disks", "nics"}

func (p *profileFlags) setExpect(text string) error {
	key, removes := p.removed(text)
	if removes {
		text = key + "=-"
	}
	given, err := keyedValues(text, expectKeys)
	if err != nil {
		return err
	}
	for key, text := range given {
		var value any
		switch {
		case removes:
		case key == "model", key == "cpuModel":
			value = text
		case key == "memory":
			value, err = bytesize.Parse(text)
		default:
			var n int
			if n, err = strconv.Atoi(text); err != nil || n < 1 && key != "gpus" {
				err = errors.New("want a whole number, which only for gpus can be 0")
			}
			value = n
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		p.expect[strings.Replace(key, "memory", "memoryBytes", 1)] = value
	}
	return nil
}

// load completes the flags, and returns the password if one is given.
func (p *profileFlags) load(ctx context.Context, a *app) (api.Secret, error) {
	if p.noVolumes {
		p.raid = &api.RAID{Volumes: []api.VolumeSpec{}}
	}
	if p.passwordFile == "" {
		return "", nil
	}
	return a.readPassword(ctx, p.passwordFile)
}

// over returns a new profile's spec: what the flags give, and for the rest what spec has.
func (p *profileFlags) over(ctx context.Context, a *app, spec api.ProfileSpec) (_ api.ProfileSpec, err error) {
	if spec.BIOSPassword, err = p.load(ctx, a); err != nil {
		return spec, err
	}
	settings := map[string]string{}
	maps.Copy(settings, spec.BIOS)
	maps.Copy(settings, kept(p.bios))
	spec.BIOS, spec.SecureBoot, spec.RAID, spec.Firmware = settings, cmp.Or(p.secureBoot, spec.SecureBoot), cmp.Or(p.raid, spec.RAID), p.firmwareOver(spec.Firmware)
	expect, _ := json.Marshal(p.expect) // it holds only strings and numbers
	err = json.Unmarshal(expect, &spec.Expect)
	return spec, err
}

func (p *profileFlags) firmwareOver(files []api.FirmwareFile) []api.FirmwareFile {
	files = slices.Clone(files)
	for _, f := range p.firmware {
		if i := slices.IndexFunc(files, sameComponent(f.Component)); i >= 0 {
			files[i] = f
		} else {
			files = append(files, f)
		}
	}
	return slices.DeleteFunc(files, func(f api.FirmwareFile) bool { return f.Version == "" })
}

func (p *profileFlags) patch(ctx context.Context, a *app, e specEdit) error {
	password, err := p.load(ctx, a)
	e.set("password-file", password.Reveal(), "biosPassword")
	e.set("bios", p.bios, "bios")
	e.set("secure-boot", p.secureBoot, "secureBoot")
	e.set("volume", p.raid, "raid")
	if p.noVolumes {
		e.set("no-volumes", p.raid, "raid")
	}
	e.set("firmware", nil, "firmware") // each profile gets its own list
	e.set("expect", p.expect, "expect")
	return err
}

// adjust puts the profile's whole list of firmware in the patch, since a merge patch cannot edit
// a list. The version keeps it from undoing an edit made in the meantime.
func (p *profileFlags) adjust(_ context.Context, profile api.Profile, patch *client.Patch) error {
	if len(p.firmware) > 0 {
		patch.Spec, patch.Version = maps.Clone(patch.Spec), cmp.Or(patch.Version, profile.Version)
		patch.Spec["firmware"] = p.firmwareOver(profile.Spec.Firmware)
	}
	return nil
}
