package configdrive

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/mkfs"
)

// Label returns the volume label by which a guest finds a form of drive. It is empty for none.
func Label(form api.ConfigDrive) string { return layouts[cmp.Or(form, api.ConfigDriveOpenStack)].label }

// DataSize counts the first-boot data, apart from the host name.
func DataSize(boot api.FirstBoot) int {
	size := len(boot.UserData) + len(boot.NetworkData) + len(boot.MetaData) + len(boot.VendorData) + len(boot.Drive)
	for _, key := range boot.SSHKeys {
		size += len(key)
	}
	return size
}

// Build returns the drive's filesystem for a disk with the given sectors, or nil
// for none. Without an instance id it makes one up, since cloud-init ignores a
// drive that has none.
func Build(instanceID string, boot api.FirstBoot, sectorSize int) ([]byte, error) {
	size, l := DataSize(boot), layouts[cmp.Or(boot.ConfigDrive, api.ConfigDriveOpenStack)]
	switch {
	case size-len(boot.VendorData) > api.MaxFirstBootBytes:
		return nil, api.Errorf(api.CodeTooLarge, "the first-boot data has %d bytes, and the limit is %d", size, api.MaxFirstBootBytes)
	case len(boot.Drive) > 0:
		return finished(boot, sectorSize)
	case boot.ConfigDrive == api.ConfigDriveNone && size == 0:
		return nil, nil
	case l.label == "":
		return nil, api.Errorf(api.CodeInvalid, "the config drive %.40q cannot carry first-boot data; use config-2 or nocloud", boot.ConfigDrive)
	}
	if len(boot.NetworkData) > 0 {
		if _, err := parseObject("network data", boot.NetworkData); err != nil {
			return nil, err
		}
	}
	meta, err := l.metaData(cmp.Or(instanceID, uuid.NewString()), boot)
	if err != nil {
		return nil, err
	}
	files := []mkfs.File{{Path: l.metaFile, Data: meta}}
	if len(boot.NetworkData) > 0 {
		files = append(files, mkfs.File{Path: l.networkFile, Data: boot.NetworkData})
	}
	if len(boot.UserData) > 0 || l.needsUserFile {
		files = append(files, mkfs.File{Path: l.userFile, Data: boot.UserData})
	}
	if vendor := boot.VendorData; len(vendor) > 0 {
		if l.vendorIsJSON {
			vendor, _ = json.Marshal(map[string]string{"cloud-init": string(vendor)}) // strings always encode
		}
		files = append(files, mkfs.File{Path: l.vendorFile, Data: vendor})
	}
	// Linux cannot mount a filesystem whose blocks are smaller than the disk's sectors.
	if sectorSize > mkfs.ISOSectorSize {
		return mkfs.FAT(l.label, files, 4096)
	}
	return mkfs.ISO(l.label, files, "")
}

// layout is where a form of drive keeps its files, and what it calls the metadata's keys.
type layout struct {
	label                           string
	metaFile, networkFile, userFile string
	needsUserFile                   bool
	vendorFile                      string
	vendorIsJSON                    bool
	idKey, sshKey                   string
	hostnameKeys                    []string
}

var layouts = map[api.ConfigDrive]layout{
	api.ConfigDriveOpenStack: {
		metaFile: "openstack/latest/meta_data.json", networkFile: "openstack/latest/network_data.json", userFile: "openstack/latest/user_data",
		vendorFile: "openstack/latest/vendor_data.json", vendorIsJSON: true,
		label: "config-2", idKey: "uuid", sshKey: "public_keys",
		// Readers differ in which they look for.
		hostnameKeys: []string{"hostname", "name", "local-hostname", "local_hostname"},
	},
	// Its files are YAML, which JSON is too.
	api.ConfigDriveNoCloud: {
		metaFile: "meta-data", networkFile: "network-config", userFile: "user-data", needsUserFile: true, vendorFile: "vendor-data",
		label: "cidata", idKey: "instance-id", sshKey: "public-keys", hostnameKeys: []string{"local-hostname"},
	},
}

func (l layout) metaData(instanceID string, boot api.FirstBoot) ([]byte, error) {
	meta := map[string]any{l.idKey: instanceID}
	if boot.Hostname != "" {
		for _, key := range l.hostnameKeys {
			meta[key] = boot.Hostname
		}
	}
	keys := map[string]string{}
	for _, text := range boot.SSHKeys {
		// One string may be a whole authorized_keys file.
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				keys[fmt.Sprintf("key-%03d", len(keys))] = line
			}
		}
	}
	if len(keys) > 0 {
		meta[l.sshKey] = keys
	}
	if len(boot.MetaData) > 0 {
		own, err := parseObject("metadata", boot.MetaData)
		if err != nil {
			return nil, err
		}
		for key, value := range own {
			meta[key] = value
		}
		// Keys from both places add up, since losing one locks its owner out.
		var ownKeys map[string]string
		if len(keys) > 0 && own[l.sshKey] != nil {
			if json.Unmarshal(own[l.sshKey], &ownKeys) != nil {
				return nil, api.Errorf(api.CodeInvalid, "the metadata's %s must be an object of strings, to be merged with the SSH keys", l.sshKey)
			}
			for name, key := range ownKeys {
				for keys[name] != "" {
					name += "+"
				}
				keys[name] = key
			}
			meta[l.sshKey] = keys
		}
	}
	return json.Marshal(meta)
}

func parseObject(what string, data []byte) (map[string]json.RawMessage, error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil || object == nil {
		return nil, api.Errorf(api.CodeInvalid, "the %s must be a JSON object", what)
	}
	return object, nil
}

const isoMark, isoMarkAt = "CD001", 16*mkfs.ISOSectorSize + 1

// Labelled reports whether a partition has the label, in ISO 9660 or FAT.
func Labelled(partition io.ReaderAt, label string) bool {
	head, err := disk.Read(partition, 0, mkfs.ISOLabelOffset+32)
	if err != nil {
		return false
	}
	labelled := func(field []byte) bool { return strings.EqualFold(strings.TrimRight(string(field), " \x00"), label) }
	// wipefs removes a filesystem's mark, and leaves its label.
	marked := func(at int, mark string) bool { return string(head[at:][:len(mark)]) == mark }
	isISO, isFAT := marked(isoMarkAt, isoMark), marked(54, "FAT") || marked(82, "FAT") || marked(510, "\x55\xaa")
	return (isISO && labelled(head[mkfs.ISOLabelOffset:])) || (isFAT && (labelled(head[43:54]) || labelled(head[71:82])))
}
