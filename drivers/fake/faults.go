package fake

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

type call string

const (
	callIdentify call = "identify"
	callPower    call = "power"
	callSetPower call = "set-power"
	callInspect  call = "inspect"
	callDeploy   call = "deploy"
	callUndeploy call = "undeploy"
	callWipe     call = "wipe"
	callErase    call = "erase"
	callLeave    call = "leave"
	callSetBoot  call = "set-boot"
	callInsert   call = "insert"
	callEject    call = "eject"
	// These two stand for every call of hardware.go.
	callRead   call = "read"
	callChange call = "change"
)

var calls = []call{
	callIdentify, callPower, callSetPower, callInspect, callDeploy, callUndeploy, callWipe, callErase, callLeave,
	callSetBoot, callInsert, callEject, callRead, callChange,
}

// noAgent is the key of the fault that takes the backend away.
const noAgent = "no-agent"

// faults holds the code that a call fails with, or "" for one that hangs.
type faults map[call]api.Code

func parseFaults(address *url.URL) (faults, error) {
	found := faults{}
	for key, values := range address.Query() {
		if key == noAgent {
			continue
		}
		for _, value := range values {
			name, code, _ := strings.Cut(value, ":")
			if ok := (key == "fail" && code != "") || (key == "hang" && code == ""); !ok || !slices.Contains(calls, call(name)) {
				return nil, api.Errorf(api.CodeInvalid, "a fake address takes no-agent, fail=CALL:CODE and hang=CALL, with a CALL of %v", calls)
			}
			found[call(name)] = api.Code(code)
		}
	}
	return found, nil
}

func (f faults) inject(ctx context.Context, c call) error {
	switch code, ok := f[c]; {
	case !ok:
		return nil
	case code != "":
		return api.Errorf(code, "%s failed with %s, as the fake address asks", c, code)
	}
	<-ctx.Done()
	return ctx.Err()
}
