package ironic

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// states is the reply of a node's states, and a part of the node.
type states struct {
	Power          text   `json:"power_state"`
	TargetPower    text   `json:"target_power_state"`
	State          text   `json:"provision_state"`
	Target         text   `json:"target_provision_state"`
	LastError      text   `json:"last_error"`
	Changed        moment `json:"provision_updated_at"`
	ConsoleEnabled bool   `json:"console_enabled"`
}

// summary is the part of a node that can be shown without opening its sealed fields.
type summary struct {
	states
	UUID              string `json:"uuid"`
	Name              text   `json:"name"`
	InstanceUUID      text   `json:"instance_uuid"`
	Maintenance       bool   `json:"maintenance"`
	MaintenanceReason text   `json:"maintenance_reason"`
	CreatedAt         moment `json:"created_at"`
	UpdatedAt         moment `json:"updated_at"`
	Reservation       text   `json:"reservation"`
	Fault             text   `json:"fault"`
	Links             []link `json:"links"`
}

// details is the rest, besides the stored fields.
type details struct {
	stored
	InspectionStarted  moment `json:"inspection_started_at"`
	InspectionFinished moment `json:"inspection_finished_at"`
	Conductor          string `json:"conductor"`
	Ports              []link `json:"ports"`
	PortGroups         []link `json:"portgroups"`
	States             []link `json:"states"`
	Volume             []link `json:"volume"`
	RAID               object `json:"raid_config"`

	// These are always empty.
	Internal    object `json:"driver_internal_info"`
	CleanStep   object `json:"clean_step"`
	DeployStep  object `json:"deploy_step"`
	ServiceStep object `json:"service_step"`
	Allocation  text   `json:"allocation_uuid"`
	Chassis     text   `json:"chassis_uuid"`
	Parent      text   `json:"parent_node"`
	BootMode    text   `json:"boot_mode"`
	SecureBoot  *bool  `json:"secure_boot"`
}

var (
	summaryFields  = objectOf(summary{})
	summaryEncoder = encoderOf[summary]()
	detailsEncoder = encoderOf[details]()
)

// ironicStates are those that a list can be asked for, although hostd shows only some.
var ironicStates = strings.Split("enroll,verifying,manageable,available,active,error,deleting,"+
	"inspecting,inspect wait,inspect failed,cleaning,clean wait,clean hold,clean failed,adopting,adopt failed,"+
	"deploying,wait call-back,deploy hold,deploy failed,servicing,service wait,service hold,service failed,"+
	"rescue,rescuing,rescue wait,rescue failed,unrescuing,unrescue failed", ",")

var nodeCollection = collection{
	name:  "nodes",
	short: []string{"uuid", "name", "instance_uuid", "maintenance", "power_state", "provision_state"},
	filters: map[string]filter{
		"provision_state":      equals("provision_state").of(oneOf(ironicStates...)),
		"fault":                equals("fault").of(oneOf("power failure", "clean failure", "rescue abort failure", "service failure")),
		"maintenance":          equals("maintenance").of(aFlag),
		"retired":              equals("retired").of(aFlag),
		"instance_uuid":        equals("instance_uuid").of(aUUID),
		"associated":           isSet("instance_uuid"),
		"driver":               equals("driver"),
		"resource_class":       equals("resource_class"),
		"conductor":            equals("conductor"),
		"conductor_group":      equals("conductor_group"),
		"owner":                equals("owner"),
		"lessee":               equals("lessee"),
		"project":              equals("owner", "lessee"),
		"parent_node":          equals("parent_node"),
		"chassis_uuid":         lacks("chassis"),
		"sharded":              isSet("shard"),
		"shard":                matches(func(shard, list string) bool { return slices.Contains(strings.Split(list, ","), shard) }, "shard"),
		"description_contains": matches(func(whole, part string) bool { return strings.Contains(strings.ToLower(whole), strings.ToLower(part)) }, "description"),
	},
	others: []string{"include_children"},
	sortKeys: strings.Fields("uuid name created_at updated_at provision_updated_at driver provision_state target_provision_state power_state " +
		"maintenance instance_uuid resource_class conductor_group owner lessee shard description"),
}

type nodeEntry struct{ *nodeapi.Node }

func (n nodeEntry) id() (string, time.Time) { return recordOf(n.Node).UUID, n.CreatedAt }

func (n nodeEntry) show(r *request, wanted []string) (object, error) {
	record, s := recordOf(n.Node), r.statesOf(n.Node)
	path := "/nodes/" + record.UUID
	shown := summaryEncoder.show(wanted, summary{
		states: s, UUID: record.UUID, Name: text(record.Name), InstanceUUID: text(record.Instance),
		Maintenance: n.Spec.Maintenance != "", MaintenanceReason: maintenanceReason(n.Spec),
		CreatedAt: moment(n.CreatedAt), UpdatedAt: moment(later(record.UpdatedAt, time.Time(s.Changed))), Links: r.links(path),
	})
	if wanted != nil && !slices.ContainsFunc(wanted, func(field string) bool { return summaryFields[field] == nil }) {
		return shown, nil
	}
	stored, err := r.open(n.Node)
	stored.interfaces, stored.Traits = stored.inUse(), append([]string{}, stored.Traits...)
	stored.DriverInfo, stored.InstanceInfo = masked(stored.DriverInfo), masked(stored.InstanceInfo)
	if r.who.Tenant != "" { // a tenant never sees a BMC's address
		stored.DriverInfo = nil
	}
	if r.who.Role == api.RoleViewer { // an image's URL can be signed
		stored.InstanceInfo = nil
	}
	p := progressOf(n.Node)
	maps.Copy(shown, detailsEncoder.show(wanted, details{
		stored: stored, InspectionStarted: moment(p.InspectionStarted), InspectionFinished: moment(p.InspectionFinished), Conductor: conductor,
		Ports: r.links(path + "/ports"), PortGroups: r.links(path + "/portgroups"), States: r.links(path + "/states"), Volume: r.links(path + "/volume"),
		RAID: raidConfig(n.Conformed),
	}))
	return shown, err
}

func (r *request) statesOf(n *nodeapi.Node) states {
	s := standingOf(n)
	shown := states{Power: powerStates[n.Life.Power], TargetPower: targetPower(n.Life), State: text(s.state), Target: text(s.target)}
	if asked := recordOf(n).Progress.At; !asked.IsZero() || n.Life.Since.After(n.CreatedAt) {
		shown.Changed = moment(later(asked, n.Life.Since))
	}
	if s.lastError != nil {
		shown.LastError = text(r.who.PublicError(s.lastError).Message)
	}
	return shown
}

func (r *request) getStates() (object, error) {
	n, err := r.node()
	if err != nil {
		return nil, err
	}
	wanted := append(slices.Collect(maps.Keys(objectOf(states{}))), "raid_config", "target_raid_config", "boot_mode", "secure_boot")
	shown, err := nodeEntry{n}.show(r, wanted)
	maps.DeleteFunc(shown, func(field string, _ json.RawMessage) bool { return !slices.Contains(wanted, field) })
	return shown, err
}

func (r *request) listNodes() (object, error) {
	var entries []entry
	for _, n := range r.nodes.All() {
		entries = append(entries, nodeEntry{n})
	}
	return nodeCollection.list(r, entries)
}
