package bmc

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Call is a kind of request. In a fault it can be several, with commas between.
type Call string

// The kinds of request.
const (
	CallAll    Call = "all"
	CallLogin  Call = "login"
	CallLogout Call = "logout"
	CallRead   Call = "read"
	CallPower  Call = "power"
	CallBoot   Call = "boot"
	CallInsert Call = "insert"
	CallEject  Call = "eject"
	// CallReset restarts the BMC, and CallPassword changes its password.
	CallReset    Call = "reset"
	CallPassword Call = "password"
	// CallJob deletes a task or a job. The others change BIOS settings or Secure Boot, volumes or drives, and firmware.
	CallJob   Call = "job"
	CallBIOS  Call = "bios"
	CallRAID  Call = "raid"
	CallFlash Call = "flash"
)

var calls = []Call{CallAll, CallLogin, CallLogout, CallRead, CallPower, CallBoot, CallInsert, CallEject, CallReset, CallPassword, CallJob, CallBIOS, CallRAID, CallFlash}

func (c Call) kinds() []string {
	return strings.FieldsFunc(string(c), func(r rune) bool { return r == ',' })
}

func (c Call) covers(call Call) bool {
	return slices.ContainsFunc(c.kinds(), func(kind string) bool { return Call(kind) == CallAll || Call(kind) == call })
}

// Faults is what is wrong with a BMC. The zero value is a healthy one.
type Faults struct {
	// Dead resets every connection, old or new.
	Dead bool `json:"dead,omitempty"`
	// Hang holds these calls. One goes ahead when the fault is cleared, and is
	// dropped if its client goes first.
	Hang Call `json:"hang,omitempty"`
	// Fail answers these calls with FailStatus, which is 500 by default.
	Fail       Call `json:"fail,omitempty"`
	FailStatus int  `json:"failStatus,omitempty"`
	// MediaNeverFetched shows media as inserted and never gives it to the machine.
	MediaNeverFetched bool `json:"mediaNeverFetched,omitempty"`
	// PasswordChangeRequired refuses all but the account service until the password is changed there.
	PasswordChangeRequired bool `json:"passwordChangeRequired,omitempty"`
	// Starting answers every request as an iDRAC does that is not ready yet.
	Starting bool `json:"starting,omitempty"`
	// PendingJob refuses a boot override, as iDRAC does while it holds a job. A power-on runs the job, which clears the fault.
	PendingJob bool `json:"pendingJob,omitempty"`
	// NoSSH turns SSH off, and SSHDenied rejects the account there and nowhere else.
	NoSSH     bool `json:"noSSH,omitempty"`
	SSHDenied bool `json:"sshDenied,omitempty"`
	// FailingDrive is the serial number of a drive whose failure the BMC predicts.
	FailingDrive string `json:"failingDrive,omitempty"`
	// Health is the system's: Warning or Critical.
	Health string `json:"health,omitempty"`
	// HoldJobs keeps a job running once it has begun, in a POST too. FailJobs fails it in place of its work.
	HoldJobs bool `json:"holdJobs,omitempty"`
	FailJobs bool `json:"failJobs,omitempty"`
	// HoldPOST keeps a machine that is powered on in its POST, before any staged work.
	HoldPOST bool `json:"holdPOST,omitempty"`

	BIOSFaults
	RAIDFaults
	FirmwareFaults
}

// Validate checks faults that come from outside.
func (f Faults) Validate() error {
	for _, c := range append(f.Hang.kinds(), f.Fail.kinds()...) {
		if !slices.Contains(calls, Call(c)) {
			return fmt.Errorf("%q is not a kind of call; use one of %v", c, calls)
		}
	}
	if !slices.Contains([]string{"", "Warning", "Critical"}, f.Health) {
		return fmt.Errorf("health must be Warning or Critical, not %q", f.Health)
	}
	if !slices.Contains(restartStages, f.HoldRestart) {
		return fmt.Errorf("holdRestart must be soon, drop, 503, 401, 404, up or 500, not %q", f.HoldRestart)
	}
	if f.FailStatus != 0 && (f.FailStatus < 400 || f.FailStatus > 599) {
		return fmt.Errorf("failStatus must be from 400 to 599, not %d", f.FailStatus)
	}
	return nil
}

// Faults returns the faults in force.
func (b *BMC) Faults() Faults { return load(b, &b.faults) }

// SetFaults replaces the faults in force.
func (b *BMC) SetFaults(f Faults) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = f
	close(b.faultsChanged)
	b.faultsChanged = make(chan struct{})
	if f.Dead {
		b.cutConnections()
	}
}

// injectFault holds a call while a fault hangs it, and refuses it if a fault fails it.
func (x exchange) injectFault(call Call) answer {
	b, ctx := x.BMC, x.r.Context()
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.faults.Hang.covers(call) && ctx.Err() == nil {
		changed := b.faultsChanged
		b.counters.HungCalls++
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
		b.counters.HungCalls--
		if ctx.Err() != nil {
			b.counters.CallDroppedAt = time.Now()
		}
	}
	switch {
	case ctx.Err() != nil || b.faults.Dead:
		panic(http.ErrAbortHandler) // no reply, which a departing client could still read
	case b.faults.Starting:
		return refusal{http.StatusBadRequest, "IDRAC.1.6.SWC0700", "The controller is not ready. Try again in a few minutes."}
	case b.faults.PendingJob && call == CallBoot:
		id := "IDRAC.2.9.SYS011"
		if x.r.Method == http.MethodPost {
			id = "IDRAC.2.9.LC068"
		}
		return refusal{http.StatusBadRequest, id, "Other configuration values are pending."}
	case b.faults.Lockdown && slices.Contains([]Call{CallBIOS, CallRAID, CallFlash, CallJob}, call):
		return refusal{http.StatusBadRequest, "IDRAC.2.9.SYS406", "Nothing can be configured while the System Lockdown mode is on."}
	case b.faults.Fail.covers(call):
		return refusal{cmp.Or(b.faults.FailStatus, http.StatusInternalServerError), "InternalError", "The request failed because of an injected fault."}
	}
	return nil
}
