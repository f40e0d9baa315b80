package api

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Startup says how a written OS is started, and how hostd learns that it is up.
type Startup struct {
	Ready               Ready    `json:"ready,omitempty" doc:"none, phone-home or tcp:PORT. The default is none."`
	ReadyTimeoutSeconds int      `json:"readyTimeoutSeconds,omitempty" doc:"How long the OS has to come up. The default is 20 minutes, and the limit a day."`
	Handover            Handover `json:"handover,omitempty" enum:"reboot,kexec" doc:"The default is reboot."`
}

// The default and the limit of the time that an OS has to come up.
const (
	DefaultReadyTimeout = 20 * time.Minute
	MaxReadyTimeout     = 24 * time.Hour
)

// PhoneHomePatience is how long an OS goes on trying to phone home, at the least.
const PhoneHomePatience = 5 * time.Minute

// ReadyTimeout is how long the OS has to come up.
func (s Startup) ReadyTimeout() time.Duration {
	return cmp.Or(time.Duration(s.ReadyTimeoutSeconds)*time.Second, DefaultReadyTimeout)
}

// Or fills in from other what s leaves out.
func (s Startup) Or(other Startup) Startup {
	return Startup{cmp.Or(s.Ready, other.Ready), cmp.Or(s.ReadyTimeoutSeconds, other.ReadyTimeoutSeconds), cmp.Or(s.Handover, other.Handover)}
}

// Ready is the sign that an OS is up: one of the constants, or tcp:PORT for a port that accepts a connection.
type Ready string

// The signs that have no argument. The empty one means ReadyNone.
const (
	ReadyNone Ready = "none"
	// ReadyPhoneHome is a call from cloud-init's phone_home module.
	ReadyPhoneHome Ready = "phone-home"
)

// Checked reports whether hostd waits for the OS.
func (r Ready) Checked() bool { return r != "" && r != ReadyNone }

// Port is the port of a tcp:PORT, and zero for anything else.
func (r Ready) Port() uint16 {
	digits, isTCP := strings.CutPrefix(string(r), "tcp:")
	port, err := strconv.ParseUint(digits, 10, 16)
	if !isTCP || err != nil {
		return 0
	}
	return uint16(port)
}

// Handover is how a machine goes from the agent to the OS that was written.
type Handover string

// The ways to hand over. The empty one means HandoverReboot.
const (
	HandoverReboot Handover = "reboot"
	// HandoverKexec has the agent start the OS's kernel, with no firmware boot.
	HandoverKexec Handover = "kexec"
)

// OSState is whether an OS has come up.
type OSState string

// The states of an OS.
const (
	OSBooting OSState = "booting"
	OSUp      OSState = "up"
	// OSTimeout can still become OSUp.
	OSTimeout OSState = "timeout"
)

// OS is what hostd has heard from the OS of a provisioned host.
type OS struct {
	State       OSState   `json:"state" doc:"booting, up or timeout."`
	Since       time.Time `json:"since"`
	Addresses   []string  `json:"addresses,omitempty" doc:"The one that gave the sign comes first. The others are static, or leased by hostd."`
	SSHHostKeys []string  `json:"sshHostKeys,omitempty" doc:"From a phone-home."`
}
