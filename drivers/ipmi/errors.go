package ipmi

import (
	"errors"
	"fmt"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
)

// Completion codes that change what the driver does.
const (
	codeBusy         types.CompletionCode = 0xc0
	codeNoCommand    types.CompletionCode = 0xc1
	codeTimeout      types.CompletionCode = 0xc3
	codeOutOfSpace   types.CompletionCode = 0xc4
	codeInitialising types.CompletionCode = 0xd2
	codeNoPrivilege  types.CompletionCode = 0xd4
)

// refusal is a command's completion code, other than success.
type refusal struct {
	command types.Command
	code    types.CompletionCode
}

func (r refusal) Error() string {
	if r.code < codeBusy { // its meaning depends on the command
		return fmt.Sprintf("%s got completion code %#02x", r.command.Name, uint8(r.code))
	}
	return fmt.Sprintf("%s got completion code %#02x (%s)", r.command.Name, uint8(r.code), r.code.String())
}

func (r refusal) busy() bool {
	return r.code == codeBusy || r.code == codeTimeout || r.code == codeOutOfSpace || r.code == codeInitialising
}

// refused returns the code of a refusal that waiting would not change, or 0.
func refused(err error) types.CompletionCode {
	if r, ok := errors.AsType[refusal](err); ok && !r.busy() {
		return r.code
	}
	return 0
}

// optional drops the refusal of a command that not every BMC has.
func optional(err error) error {
	if refused(err) == 0 {
		return err
	}
	return nil
}

// explain gives a refusal its class. Every other error has one already.
func explain(err error) error {
	r, ok := errors.AsType[refusal](err)
	switch {
	case !ok:
		return err
	case r.busy():
		return api.Errorf(api.CodeBMCBusy, "the BMC is busy: %v", r)
	case r.code == codeNoCommand:
		return api.Errorf(api.CodeUnsupported, "the BMC lacks a command: %v", r)
	case r.code == codeNoPrivilege:
		return api.Errorf(api.CodeBMCRefused, "%v; check the account's IPMI privilege, and privilegelevel in the address", r)
	}
	return api.Errorf(api.CodeBMCRefused, "the BMC refused: %v", r)
}

func (s *session) silence(cause string) error {
	return api.Errorf(api.CodeBMCUnreachable,
		"no IPMI answer from %s (%s); check the address, that IPMI over LAN is turned on in the BMC's settings, and that no firewall drops UDP to that port",
		s.address.hostPort(), cause)
}
