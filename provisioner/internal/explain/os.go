package explain

import (
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
)

func (a *account) osBooting() {
	a.say(api.CauseWorking, api.SeverityWorking, "The OS has been started, and hostd waits for "+readiness.Awaited(a.Env.Startup.Ready)+".")
	a.out.Since = a.Life.OS.Since
	a.osFacts()
	a.try("Stop waiting, and leave the machine as it is", "abort", "")
}

// osNotUp explains a wait for the OS that has timed out. A later request can have cleared the failure.
func (a *account) osNotUp(failure *api.Failure) {
	a.say(api.CauseOSNotUp, api.SeverityWarning, "The OS was written and started, but gave no sign within "+a.Env.Startup.ReadyTimeout().String()+".")
	if a.out.Since = a.Life.OS.Since; failure != nil {
		a.out.Error, a.out.Step = &failure.Error, failure.Step
	}
	a.osFacts()
	a.detail("The host stays provisioned, and a late sign still counts.")
	// A claim's tenant can check these too.
	check := func(text string) { a.out.Try = append(a.out.Try, api.Suggestion{Text: text}) }
	check("Check that the image boots on this machine, and has drivers for its disk and its NIC")
	if a.Env.Startup.Ready == api.ReadyPhoneHome {
		check("Check that the OS has cloud-init, and that the user data ends in time, keeps vendor data on and has no phone_home of its own")
		check("Check that the OS gets an address, and can reach " + a.listener("phone-home", a.PhoneHomeURL))
	} else {
		check("Check that the OS takes an address that hostd knows and can reach, and that no firewall closes the port")
	}
	a.tryConsole()
	a.try("If it is only slow, wait again", "retry", "--wait")
}

// osFacts adds what is known that could keep the OS from giving its sign.
func (a *account) osFacts() {
	switch os := a.Host.Status.OS; {
	case os == nil:
		a.detail("The machine is powered off.")
	case a.Env.Startup.Ready.Port() == 0:
	case len(os.Addresses) == 0:
		a.detail("hostd has leased the machine no address, and has given the OS no static one.")
	default:
		a.detail("The addresses that hostd knows: %s.", strings.Join(os.Addresses, ", "))
	}
	if d := a.Host.Status.Deployment; d != nil {
		a.out.Details = append(a.out.Details, d.Warnings...)
	}
}

// osDetail says what is known of the OS of a host at rest.
func (a *account) osDetail(d *api.Deployment) {
	switch os := a.Host.Status.OS; {
	case !d.Ready.Checked():
		a.detail("hostd does not see whether the OS has started.")
	case os == nil:
		a.detail("hostd is not waiting for the OS.")
	case len(os.Addresses) > 0:
		a.detail("The OS came up at %s.", os.Addresses[0])
	default:
		a.detail("The OS came up.")
	}
}
