package ironic

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// fields are what a client can set in a node, and patch.
type fields struct {
	// These four are kept in the host's spec or its record's keys.
	Name         text `json:"name"`
	InstanceUUID text `json:"instance_uuid"`
	Maintenance  flag `json:"maintenance"`
	Protected    flag `json:"protected"`

	Driver         string `json:"driver"`
	DriverInfo     object `json:"driver_info"`
	Properties     object `json:"properties"`
	InstanceInfo   object `json:"instance_info"`
	AutomatedClean *flag  `json:"automated_clean"`
	Retired        flag   `json:"retired"`
	interfaces

	// The rest are only read back.
	Extra           object `json:"extra"`
	NetworkData     object `json:"network_data"`
	Description     text   `json:"description"`
	ResourceClass   text   `json:"resource_class"`
	Owner           text   `json:"owner"`
	Lessee          text   `json:"lessee"`
	Shard           text   `json:"shard"`
	ConductorGroup  string `json:"conductor_group"`
	ProtectedReason text   `json:"protected_reason"`
	RetiredReason   text   `json:"retired_reason"`
}

// stored is all that is sealed with a host.
type stored struct {
	fields
	Traits     []string `json:"traits"`
	TargetRAID object   `json:"target_raid_config"`
}

// open returns a node's fields. Those of a host that was made by other means follow from its spec.
func (f *front) open(n *nodeapi.Node) (s stored, _ error) {
	data, err := f.nodes.Fields(n)
	if data != nil {
		err = json.Unmarshal(data, &s)
	} else {
		s.fields = fieldsOfHost(n)
	}
	record := recordOf(n)
	s.Name, s.InstanceUUID = text(record.Name), text(record.Instance)
	s.Maintenance, s.Protected = n.Spec.Maintenance != "", flag(n.Spec.Protected)
	// An operator can change the cleaning, and the client must not be told that a wipe is off while it is on.
	if off := n.Spec.Cleaning == api.CleanNone; off {
		s.AutomatedClean = new(flag(false))
	} else if s.AutomatedClean.is(false) {
		s.AutomatedClean = nil
	}
	return s, err
}

// recordOf returns a copy of a node's record, or the one that a host which was made by other means would start with.
func recordOf(n *nodeapi.Node) nodeapi.Record {
	if n.Record != nil {
		return *n.Record
	}
	record := nodeapi.Record{Node: api.Node{UUID: n.UID, Name: n.PlainName}}
	record.Progress.Provided = n.Life.WipedTo(api.CleanMetadata)
	if mac := n.PlainMAC; mac != "" {
		record.Ports = []nodeapi.Port{{UUID: uuid.NewSHA1(uuid.Nil, []byte(n.UID+mac)).String(), MAC: mac, PXE: true, CreatedAt: n.CreatedAt}}
	}
	return record
}

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9._~-]+$`)
	// routeWords are the names that Ironic keeps for the parts of its paths.
	routeWords = strings.Fields(". .. allocation bios detail history inventory maintenance management portgroups ports states traits validate vendor_passthru vifs volume")
)

// maxName is for nodes and traits. It is in no pattern, since a counted repeat takes memory for each count.
const maxName = 255

func isName(name string) bool { return len(name) <= maxName && namePattern.MatchString(name) }

// check refuses what Ironic would, among the fields that differ from before. It gives UUIDs their one spelling.
func (f *fields) check(before fields) (err error) {
	name := string(f.Name)
	if _, notUUID := uuid.Parse(name); f.Name != before.Name && name != "" && (notUUID == nil || !isName(name) || slices.Contains(routeWords, name)) {
		return badRequest("the name %.80q must have up to 255 letters, digits and . _ ~ -, and be neither a UUID nor a word of the API's paths", name)
	}
	if strings.Contains(f.address(), "@") { // it would be shown to whoever reads the node
		return badRequest("the BMC's address must hold no login; give the username and the password in their own keys")
	}
	instance, err := parseUUID("instance_uuid", string(f.InstanceUUID))
	f.InstanceUUID = text(instance)
	return cmp.Or(err, f.checkInterfaces(before))
}

// parseUUID returns the usual spelling of a UUID, which can be left out.
func parseUUID(field, given string) (string, error) {
	id, err := uuid.Parse(given)
	switch {
	case given == "":
		return "", nil
	case err != nil:
		return "", badRequest("%s %.80q is not a UUID", field, given)
	}
	return id.String(), nil
}

// mask stands for a secret in replies. Sent back, it means that the secret stays as it is.
const mask = "******"

var secretKey = regexp.MustCompile(`(?i)password|passphrase|secret|token|kg_key|configdrive`)

// masked returns a copy of o with no secrets, at any depth.
func masked(o object) object {
	o = maps.Clone(o)
	for key, value := range o {
		if o[key] = encode(mask); !secretKey.MatchString(key) {
			o[key] = maskedValue(value)
		}
	}
	return o
}

func maskedValue(value json.RawMessage) json.RawMessage {
	var inner object
	var list []json.RawMessage
	switch {
	case !secretKey.Match(value):
	case json.Unmarshal(value, &inner) == nil:
		return encode(masked(inner))
	case json.Unmarshal(value, &list) == nil:
		for i := range list {
			list[i] = maskedValue(list[i])
		}
		return encode(list)
	}
	return value
}

// keepSecrets puts back in o the secrets for which a client has sent the mask.
func keepSecrets(o, before object) {
	for key := range o {
		if o.text(key) == mask && before[key] != nil {
			o[key] = before[key]
		}
	}
}
