package ironic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// wishes gathers the steps that change a machine's hardware into one conform.
type wishes struct {
	nodeapi.Steps
	node *draft
	// components returns the machine's firmware, as far as that is known.
	components func() []api.Component
}

var hardwareSteps = map[string]func(*wishes, object) error{
	"bios.apply_configuration":  (*wishes).applyBIOS,
	"raid.delete_configuration": (*wishes).deleteVolumes,
	"raid.create_configuration": (*wishes).createVolumes,
	"raid.apply_configuration":  (*wishes).applyVolumes,
	"firmware.update":           (*wishes).updateFirmware,
}

// decodeArgs refuses an argument that the step does not have, since to ignore it would be to do something else than was asked.
func decodeArgs[T any](args object, into *T) error { return decode(encode(args), into) }

func (w *wishes) applyBIOS(given object) error {
	var args struct {
		Settings []object `json:"settings"`
	}
	if err := decodeArgs(given, &args); err != nil || len(args.Settings) == 0 {
		return cmp.Or(err, invalid("it needs settings, each with a name and a value"))
	}
	if w.Spec.BIOS == nil {
		w.Spec.BIOS = map[string]string{}
	}
	for i, s := range args.Settings {
		if value := s["value"]; len(s) != 2 || s.text("name") == "" || len(value) == 0 || strings.ContainsRune("n[{", rune(value[0])) {
			return invalid("setting %d needs just a name, and a value that is text, a number, true or false", i+1)
		}
		w.Spec.BIOS[s.text("name")] = s.text("value")
	}
	return nil
}

func (w *wishes) deleteVolumes(given object) error {
	if w.Spec.RAID != nil && len(w.Spec.RAID.Volumes) > 0 {
		return invalid("it would delete the volumes that an earlier step makes; put it first")
	}
	w.Spec.RAID, w.DeleteVolumes = &api.RAID{Volumes: []api.VolumeSpec{}}, true
	return decodeArgs(given, &struct{}{})
}

// volumeArgs are those of the steps that make volumes.
type volumeArgs struct {
	Root    *flag `json:"create_root_volume"`
	Others  *flag `json:"create_nonroot_volumes"`
	Replace flag  `json:"delete_existing"`
}

func (w *wishes) createVolumes(given object) error {
	var args volumeArgs
	if err := decodeArgs(given, &args); err != nil || len(w.node.TargetRAID) == 0 {
		return cmp.Or(err, invalid("the node has no target_raid_config; set one first"))
	}
	return w.addVolumes(w.node.TargetRAID, args)
}

func (w *wishes) applyVolumes(given object) error {
	var args struct {
		volumeArgs
		Config object `json:"raid_config"`
	}
	if err := decodeArgs(given, &args); err != nil {
		return err
	}
	return w.addVolumes(args.Config, args.volumeArgs)
}

func (w *wishes) addVolumes(config object, args volumeArgs) error {
	if w.Spec.RAID != nil && len(w.Spec.RAID.Volumes) > 0 {
		return invalid("an earlier step makes volumes too; put them all in one")
	}
	disks, err := logicalDisks(config)
	if err != nil {
		return err
	}
	var volumes []api.VolumeSpec
	for _, disk := range disks {
		switch v, err := disk.volume(); {
		case (disk.Root && args.Root.is(false)) || (!disk.Root && args.Others.is(false)):
		case err != nil:
			return err
		case disk.Root: // the first volume is the one that an OS is likeliest to see first
			volumes = slices.Insert(volumes, 0, v)
		default:
			volumes = append(volumes, v)
		}
	}
	if volumes == nil {
		return invalid("its arguments leave out every logical disk")
	}
	w.Spec.RAID, w.DeleteVolumes = &api.RAID{Volumes: volumes}, w.DeleteVolumes || bool(args.Replace)
	return nil
}

func (w *wishes) updateFirmware(given object) error {
	var args struct {
		Settings []struct {
			Component string `json:"component"`
			URL       string `json:"url"`
			Checksum  string `json:"checksum"`
			// Wait is how long Ironic lets an update settle. hostd waits until it has shown.
			Wait json.Number `json:"wait"`
		} `json:"settings"`
	}
	if err := decodeArgs(given, &args); err != nil || len(args.Settings) == 0 {
		return cmp.Or(err, invalid("it needs settings, each with a component and a url"))
	}
	for _, s := range args.Settings {
		name, isNIC := strings.CutPrefix(s.Component, nicPrefix)
		switch scheme, _, _ := strings.Cut(strings.ToLower(s.URL), "://"); {
		case scheme != "http" && scheme != "https":
			return invalid("the url of %.80q must be http or https", s.Component)
		case isNIC && name != "":
			name = nicNamed(name, w.components())
		case s.Component != "bios" && s.Component != "bmc":
			return invalid("the component %.80q is none of bios, bmc and nic:ID", s.Component)
		}
		w.Spec.Firmware = append(w.Spec.Firmware, api.FirmwareFile{Component: name, URL: s.URL, Checksum: s.Checksum})
	}
	return nil
}

// nicNamed also takes a card's id, as Ironic does. iDRAC lists a card's firmware once for each of its ports.
func nicNamed(id string, components []api.Component) string {
	port := slices.IndexFunc(components, func(c api.Component) bool { return strings.HasPrefix(c.Name, id+"-") })
	if port < 0 || slices.ContainsFunc(components, func(c api.Component) bool { return c.Name == id }) {
		return id
	}
	return components[port].Name
}
