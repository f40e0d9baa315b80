package ironic

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/server/internal/access"
)

// listing returns the node in the request's path, and what was last read of an area. That is nothing if its interface for the area is turned off.
func (r *request) listing(area api.Area) (*nodeapi.Node, nodeapi.Listing, error) {
	n, err := r.node()
	if err != nil {
		return nil, nodeapi.Listing{}, err
	}
	s, err := r.open(n)
	if is := s.inUse(); err != nil || (area == api.AreaBIOS && is.BIOS == "no-bios") || (area == api.AreaFirmware && is.Firmware == "no-firmware") {
		return n, nodeapi.Listing{}, err
	}
	listing, err := r.nodes.Listing(r.Context(), n, area)
	return n, listing, err
}

// setting is a BIOS attribute as Ironic shows it.
type setting struct {
	Name          string   `json:"name"`
	Value         *string  `json:"value"`
	Type          text     `json:"attribute_type"`
	Allowed       []string `json:"allowable_values"`
	LowerBound    *int64   `json:"lower_bound"`
	UpperBound    *int64   `json:"upper_bound"`
	MinLength     *int64   `json:"min_length"`
	MaxLength     *int64   `json:"max_length"`
	ReadOnly      bool     `json:"read_only"`
	ResetRequired *bool    `json:"reset_required"`
	Unique        bool     `json:"unique"`
	CreatedAt     moment   `json:"created_at"`
	UpdatedAt     moment   `json:"updated_at"`
	Links         []link   `json:"links"`
}

var attributeTypes = map[api.AttributeType]text{
	api.AttributeEnumeration: "Enumeration", api.AttributeString: "String", api.AttributeInteger: "Integer",
	api.AttributeBoolean: "Boolean", api.AttributeSecret: "Password",
}

var redactBIOS = access.NewRedactor[api.BIOS]()

// settings returns those of the node in the request's path that the caller may see.
func (r *request) settings() (all []setting, _ error) {
	n, listing, err := r.listing(api.AreaBIOS)
	if err != nil {
		return nil, err
	}
	bios := api.BIOS{Attributes: listing.BIOS}
	redactBIOS(r.who, &bios)
	nodePath := "/nodes/" + recordOf(n).UUID
	for _, a := range bios.Attributes {
		s := setting{
			Name: a.Name, Value: &a.Value, Type: attributeTypes[a.Type], Allowed: a.Allowed, ReadOnly: a.ReadOnly, Unique: a.Unique,
			CreatedAt: moment(n.CreatedAt), UpdatedAt: moment(listing.At), Links: r.links(nodePath + "/bios/" + url.PathEscape(a.Name)),
		}
		switch a.Type {
		case api.AttributeInteger:
			s.LowerBound, s.UpperBound = a.Min, a.Max
		case api.AttributeSecret:
			s.Value = nil
		default:
			s.MinLength, s.MaxLength = a.Min, a.Max
		}
		all = append(all, s)
	}
	return all, nil
}

func (r *request) listSettings() (map[string][]object, error) {
	all, err := r.settings()
	if err != nil {
		return nil, err
	}
	shown, err := pickEach(r, all, []string{"name", "value"})
	return map[string][]object{"bios": shown}, err
}

func (r *request) getSetting() (map[string]setting, error) {
	all, err := r.settings()
	name := r.PathValue("setting")
	if i := slices.IndexFunc(all, func(s setting) bool { return s.Name == name }); i >= 0 {
		return map[string]setting{name: all[i]}, nil
	}
	return nil, cmp.Or(err, faultf(http.StatusNotFound, "the node has no BIOS setting %.255q", name))
}

// component is a part's firmware as Ironic shows it.
type component struct {
	Name        string `json:"component"`
	Initial     string `json:"initial_version"`
	Current     string `json:"current_version"`
	LastFlashed text   `json:"last_version_flashed"`
	CreatedAt   moment `json:"created_at"`
	UpdatedAt   moment `json:"updated_at"`
}

const nicPrefix = "nic:"

// nicWords tells a network card by its name, since a BMC's list of firmware says no more.
var nicWords = regexp.MustCompile(`(?i)(^|[^a-z])(nic|m?lom)([^a-z]|$)|ethernet|network|infiniband|connectx|\d ?gbe?\b`)

// componentName is Ironic's name for one of hostd's components, or "" if it has none.
func componentName(name string) string {
	switch {
	case name == api.ComponentBIOS, name == api.ComponentBMC:
		return strings.ToLower(name)
	case nicWords.MatchString(name):
		return nicPrefix + name
	}
	return ""
}

func (r *request) listFirmware() (map[string][]object, error) {
	n, listing, err := r.listing(api.AreaFirmware)
	if err != nil {
		return nil, err
	}
	var all []component
	for _, c := range listing.Firmware {
		if name, flash := componentName(c.Name), cmp.Or(n.Conformed, &nodeapi.Conformed{}).Flashes[c.Name]; name != "" {
			all = append(all, component{
				Name: name, Initial: cmp.Or(flash.Initial, c.Version), Current: c.Version, LastFlashed: text(flash.Version),
				CreatedAt: moment(n.CreatedAt), UpdatedAt: moment(flash.At),
			})
		}
	}
	shown, err := pickEach(r, all, nil)
	return map[string][]object{"firmware": shown}, err
}

// pickEach shows the fields that the request asks for, or else those in short, or all if that is nil.
func pickEach[T any](r *request, items []T, short []string) ([]object, error) {
	wanted, err := listedFields(r.URL.Query(), false, short)
	if err != nil {
		return nil, err
	}
	known := objectOf(*new(T))
	if i := slices.IndexFunc(wanted, func(field string) bool { return known[field] == nil }); i >= 0 {
		return nil, badRequest("there is no field %.40q", wanted[i])
	}
	shown := []object{}
	for _, item := range items {
		o := objectOf(item)
		maps.DeleteFunc(o, func(field string, _ json.RawMessage) bool {
			return wanted != nil && !slices.Contains(wanted, field) && !slices.Contains([]string{"created_at", "updated_at", "links"}, field)
		})
		shown = append(shown, o)
	}
	return shown, nil
}
