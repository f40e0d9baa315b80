package ironic

import (
	"net/http"

	"github.com/hostd-project/hostd/server/internal/access"
)

type route struct {
	pattern string
	// roles are those besides admin that may use the route.
	roles access.Roles
	// status is that of a success. handle returns its body, or nil.
	status int
	handle func(*request) (any, error)
}

// anyone marks the routes that need no login. Some clients send none when they ask for versions.
var anyone = access.Roles{"anyone"}

func get[T any](path string, read func(*request) (T, error)) route {
	return answer("GET "+path, access.OperatorsAndViewers, http.StatusOK, read)
}

func answer[T any](pattern string, roles access.Roles, status int, handle func(*request) (T, error)) route {
	return route{pattern, roles, status, func(r *request) (any, error) { return handle(r) }}
}

// act is a route whose success has no body.
func act(pattern string, status int, handle func(*request) error) route {
	return route{pattern, access.Operators, status, func(r *request) (any, error) { return nil, handle(r) }}
}

// refuse answers for what hostd cannot do. It uses 400, since clients retry 409 and 503.
func refuse(pattern, why string) route {
	return act(pattern, 0, func(*request) error { return badRequest("%s", why) })
}

func missing(pattern, what string) route {
	return route{pattern, access.OperatorsAndViewers, 0, func(*request) (any, error) {
		return nil, faultf(http.StatusNotFound, "hostd has no %s", what)
	}}
}

// none is a collection that is always empty.
func none(path, key string) route {
	return get(path, func(r *request) (_ map[string][]object, err error) {
		if r.PathValue("node") != "" {
			_, err = r.node()
		}
		return map[string][]object{key: {}}, err
	})
}

func routes() []route {
	const node, port = "/v1/nodes/{node}", "/v1/ports/{port}"
	all := []route{
		answer("GET /{$}", anyone, http.StatusOK, (*request).root),
		answer("GET /v1", anyone, http.StatusOK, (*request).version1),

		get("/v1/nodes", (*request).listNodes),
		get("/v1/nodes/detail", (*request).listNodes),
		answer("POST /v1/nodes", access.AdminOnly, http.StatusCreated, (*request).createNode),
		get(node, (*request).getNode),
		answer("PATCH "+node, access.Operators, http.StatusOK, (*request).patchNode),
		act("DELETE "+node, http.StatusNoContent, (*request).deleteNode),

		get(node+"/states", (*request).getStates),
		act("PUT "+node+"/states/provision", http.StatusAccepted, (*request).provision),
		act("PUT "+node+"/states/power", http.StatusAccepted, (*request).power),
		act("PUT "+node+"/states/raid", http.StatusNoContent, (*request).setTargetRAID),
		act("PUT "+node+"/maintenance", http.StatusAccepted, (*request).beginMaintenance),
		act("DELETE "+node+"/maintenance", http.StatusAccepted, (*request).endMaintenance),
		get(node+"/management/boot_device", (*request).getBootDevice),
		get(node+"/management/boot_device/supported", (*request).getBootDevices),
		act("PUT "+node+"/management/boot_device", http.StatusNoContent, (*request).setBootDevice),
		get(node+"/validate", (*request).validate),
		get(node+"/inventory", (*request).getInventory),
		get(node+"/bios", (*request).listSettings),
		get(node+"/bios/{setting}", (*request).getSetting),
		get(node+"/firmware", (*request).listFirmware),
		get(node+"/traits", (*request).getTraits),
		act("PUT "+node+"/traits", http.StatusNoContent, (*request).setTraits),
		act("PUT "+node+"/traits/{trait}", http.StatusNoContent, (*request).addTrait),
		act("DELETE "+node+"/traits", http.StatusNoContent, (*request).removeTraits),
		act("DELETE "+node+"/traits/{trait}", http.StatusNoContent, (*request).removeTraits),

		get(node+"/ports", (*request).listPorts),
		get(node+"/ports/detail", (*request).listPorts),
		get("/v1/ports", (*request).listPorts),
		get("/v1/ports/detail", (*request).listPorts),
		answer("POST /v1/ports", access.AdminOnly, http.StatusCreated, (*request).createPort),
		get(port, (*request).getPort),
		answer("PATCH "+port, access.AdminOnly, http.StatusOK, (*request).patchPort),
		answer("DELETE "+port, access.AdminOnly, http.StatusNoContent, func(r *request) (any, error) { return nil, r.deletePort() }),

		get("/v1/drivers", (*request).listDrivers),
		get("/v1/drivers/{driver}", (*request).getDriver),
		get("/v1/drivers/{driver}/properties", (*request).getDriverProperties),
		get("/v1/conductors", (*request).listConductors),
		get("/v1/conductors/{conductor}", (*request).getConductor),

		none(node+"/vifs", "vifs"),
		none(node+"/portgroups", "portgroups"),
		none(node+"/children", "children"),
		none(node+"/volume/connectors", "connectors"),
		none(node+"/volume/targets", "targets"),
		refuse(node+"/vifs", "hostd attaches no VIFs"),
		refuse(node+"/vifs/", "hostd attaches no VIFs"),
		refuse(node+"/states/boot_mode", "hostd changes the boot mode as a BIOS setting; use the clean step bios.apply_configuration"),
		refuse(node+"/states/secure_boot", "hostd turns Secure Boot on or off only by a profile; see `hostctl profile add --help`"),
		refuse(node+"/states/console", "hostd serves no console through Ironic's API; use `hostctl host console`"),
		refuse(node+"/management/inject_nmi", "hostd sends no NMI"),
		refuse(node+"/management/indicators", "hostd serves no indicators through Ironic's API; use `hostctl host locate`"),
		refuse(node+"/management/indicators/", "hostd serves no indicators through Ironic's API; use `hostctl host locate`"),
		refuse(node+"/vmedia", "hostd attaches virtual media only to boot a live ISO"),
		refuse(node+"/vendor_passthru", "hostd has no vendor methods"),
		refuse(node+"/vendor_passthru/", "hostd has no vendor methods"),
		refuse(node+"/history", "hostd serves no history through Ironic's API; use `hostctl host events`"),
	}
	for _, c := range []struct{ path, key, what string }{
		{"/v1/allocations", "allocations", "allocations"},
		{"/v1/portgroups", "portgroups", "port groups"},
		{"/v1/chassis", "chassis", "chassis"},
		{"/v1/deploy_templates", "deploy_templates", "deploy templates"},
		{"/v1/volume/connectors", "connectors", "volume connectors"},
		{"/v1/volume/targets", "targets", "volume targets"},
	} {
		all = append(all, none(c.path, c.key), none(c.path+"/detail", c.key), missing(c.path+"/{id}", c.what), refuse("POST "+c.path, "hostd has no "+c.what))
	}
	return all
}
