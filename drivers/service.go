package drivers

import (
	"context"
	"io"

	"github.com/hostd-project/hostd/api"
)

// Console attaches to the serial console until ctx ends or the BMC ends the
// session. It alone has no deadline, and runs beside other calls to the BMC.
// The end of keys does not end it. An empty write to screen says that it is open.
type Console interface {
	Console(ctx context.Context, keys io.Reader, screen io.Writer) error
}

// ConsoleFinder is a Console whose BMC may offer several ways to it. hostd tries them in turn.
type ConsoleFinder interface {
	// ConsoleWays returns at least one, best first, or else says what to switch on.
	ConsoleWays(ctx context.Context) ([]ConsoleWay, error)
}

// ConsoleWay is one way to a serial console. It logs in by itself, once for each call.
type ConsoleWay struct {
	// Name is that of the protocol, such as SSH.
	Name string
	// Shell says that the session runs inside the BMC's command line, which keys could get back to.
	Shell   bool
	Console Console
}

// Resetter restarts the BMC and leaves the machine as it is. It does not wait
// for the BMC to come back.
type Resetter interface {
	ResetBMC(ctx context.Context) error
}

// LoginChecker proves the login anew, where Identify could use a session that
// is older than a change of password.
type LoginChecker interface {
	CheckLogin(ctx context.Context) error
}

// PasswordChanger sets the password of the account that the handle logs in with.
type PasswordChanger interface {
	ChangePassword(ctx context.Context, password api.Secret) error
}

// Surveyor describes a whole BMC, whichever system the address names. It
// changes nothing. With an error it still returns what it had found.
type Surveyor interface {
	Survey(ctx context.Context) (Survey, error)
}

// Survey is what a BMC offers.
type Survey struct {
	// Vendor, Model and Firmware are the BMC's own.
	Vendor   string `json:"vendor"`
	Model    string `json:"model,omitempty"`
	Firmware string `json:"firmware,omitempty"`
	// Fingerprint is that of the certificate, whoever vouches for it.
	Fingerprint string           `json:"fingerprint,omitempty"`
	Systems     []SurveyedSystem `json:"systems"`
}

// SurveyedSystem is one system behind a BMC.
type SurveyedSystem struct {
	// ID is the BMC's short name for it, such as System.Embedded.1.
	ID          string    `json:"id"`
	Model       string    `json:"model"`
	Serial      string    `json:"serial,omitempty"`
	Power       api.Power `json:"power"`
	Bootable    bool      `json:"bootable"`
	BootOptions []string  `json:"bootOptions,omitempty"`
	// MediaSlots are the virtual drives that can take an ISO.
	MediaSlots []string `json:"mediaSlots,omitempty"`
	// Address is the best one to enrol a bootable system with.
	Address string `json:"address,omitempty"`
}
