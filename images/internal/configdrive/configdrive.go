// Package configdrive makes the OpenStack config drive that cloud-init and Ignition read.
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
)

// Label is how a guest finds the drive.
const Label = "config-2"

// Build returns the drive's filesystem. Without an instance id it makes one up,
// since cloud-init ignores a drive that has none.
func Build(instanceID string, boot api.FirstBoot) ([]byte, error) {
	size := len(boot.UserData) + len(boot.NetworkData) + len(boot.MetaData)
	for _, key := range boot.SSHKeys {
		size += len(key)
	}
	if size > api.MaxFirstBootBytes {
		return nil, api.Errorf(api.CodeTooLarge, "the first-boot data has %d bytes, and the limit is %d", size, api.MaxFirstBootBytes)
	}
	meta, err := metaData(cmp.Or(instanceID, uuid.NewString()), boot)
	if err != nil {
		return nil, err
	}
	files := []file{{"meta_data.json", meta}}
	if len(boot.NetworkData) > 0 {
		if _, err := parseObject("network data", boot.NetworkData); err != nil {
			return nil, err
		}
		files = append(files, file{"network_data.json", boot.NetworkData})
	}
	if len(boot.UserData) > 0 {
		files = append(files, file{"user_data", boot.UserData})
	}
	return buildISO(Label, []string{"openstack", "latest"}, files), nil
}

func metaData(instanceID string, boot api.FirstBoot) ([]byte, error) {
	meta := map[string]any{"uuid": instanceID}
	if boot.Hostname != "" {
		// Readers differ in which they look for.
		for _, key := range []string{"hostname", "name", "local-hostname", "local_hostname"} {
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
		meta["public_keys"] = keys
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
		if len(keys) > 0 && own["public_keys"] != nil {
			if json.Unmarshal(own["public_keys"], &ownKeys) != nil {
				return nil, api.Errorf(api.CodeInvalid, "the metadata's public_keys must be an object of strings, to be merged with the SSH keys")
			}
			for name, key := range ownKeys {
				for keys[name] != "" {
					name += "+"
				}
				keys[name] = key
			}
			meta["public_keys"] = keys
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

// Is reports whether a partition is already a config drive, in ISO 9660 or FAT.
func Is(partition io.ReaderAt) bool {
	head, err := disk.Read(partition, 0, (firstDescriptor+1)*block)
	if err != nil {
		return false
	}
	labelled := func(field []byte) bool { return strings.EqualFold(strings.TrimRight(string(field), " \x00"), Label) }
	return labelled(head[firstDescriptor*block+40:][:32]) || labelled(head[43:54]) || labelled(head[71:82])
}
