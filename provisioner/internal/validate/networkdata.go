package validate

import (
	"bytes"
	"encoding/json"

	"github.com/hostd-project/hostd/api"
)

// members is a JSON object. A struct would also match keys in another case, which cloud-init does not.
type members map[string]json.RawMessage

func membersOf(data []byte) (m members) {
	_ = json.Unmarshal(data, &m) // what is not an object has none
	return m
}

func (m members) hasList(key string) bool { return bytes.HasPrefix(m[key], []byte("[")) }

// isNetworkConfig reports whether cloud-init takes the object as its network-config.
func (m members) isNetworkConfig() bool {
	if inner, wrapped := m["network"]; wrapped {
		m = membersOf(inner)
	}
	version := string(m["version"])
	return version == "2" || (version == "1" && m.hasList("config")) || string(m["config"]) == `"disabled"`
}

// networkData refuses data that the OS would read from the drive as no network at all.
func networkData(data []byte, drive api.ConfigDrive) error {
	const (
		wrongDrive = "the network data is %s, which a %s drive cannot carry; give --config-drive %s, or network data that is %s"
		openStack  = "OpenStack's network_data.json"
		cloudInit  = "cloud-init's network-config"
	)
	m := membersOf(data)
	isOpenStack, isCloudInit := m.hasList("links"), m.isNetworkConfig()
	switch {
	case len(m) == 0, isOpenStack && drive == api.ConfigDriveOpenStack, isCloudInit && drive == api.ConfigDriveNoCloud:
		return nil
	case isOpenStack:
		return api.Errorf(api.CodeInvalid, wrongDrive, openStack, drive, api.ConfigDriveOpenStack, cloudInit)
	case isCloudInit:
		return api.Errorf(api.CodeInvalid, wrongDrive, cloudInit, drive, api.ConfigDriveNoCloud, openStack)
	}
	return api.Errorf(api.CodeInvalid, "the OS would find no network in the network data: --config-drive config-2 takes %s, which has a list of links, "+
		"and --config-drive nocloud takes %s, which has version: 2, or version: 1 and a config list", openStack, cloudInit)
}
