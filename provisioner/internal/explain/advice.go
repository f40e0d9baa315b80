package explain

import (
	"strings"

	"github.com/hostd-project/hostd/api"
)

// command is a hostctl command line for one object.
func command(noun, verb string, ref api.Ref, flags string) string {
	words := []string{"hostctl", noun, verb, ref.Name}
	if ref.Tenant != api.Default {
		words = append(words, "--tenant", ref.Tenant)
	}
	if ref.Namespace != api.Default {
		words = append(words, "-n", ref.Namespace)
	}
	return strings.TrimSpace(strings.Join(append(words, flags), " "))
}

// quote makes text one word to a shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// suggest is for whoever looks after the host. A claim's tenant gets adviseTenant's in its place.
func (a *account) suggest(text, command string) {
	if a.Claim == nil {
		a.out.Try = append(a.out.Try, api.Suggestion{Text: text, Command: command})
	}
}

func (a *account) try(text, verb, flags string) {
	a.suggest(text, command("host", verb, a.Host.Ref, flags))
}

func (a *account) tryAsAdmin(text, verb, flags string) {
	if a.Confined {
		text += " (for an administrator)"
	}
	a.try(text, verb, flags)
}

func (a *account) tryProbe(text string) {
	if a.Confined {
		a.suggest("Ask an administrator to look at the BMC", "")
		return
	}
	a.suggest(text, "hostctl bmc probe "+quote(a.Host.Spec.BMC.Address))
}

func (a *account) tryConsole() {
	if a.Env.Driver.Console {
		a.try("See what the machine is doing", "console", "")
	} else {
		a.suggest("Look at the machine's screen, or at its BMC's remote console", "")
	}
}

// tryWrite suggests the command that repeats the write that failed.
func (a *account) tryWrite(text, flags string) {
	switch status := a.Host.Status; {
	case status.Claim != nil:
		a.suggest(text, command("claim", "rebuild", *status.Claim, flags))
	case status.Task == api.VerbRebuild || status.State == api.StateProvisioned:
		a.try(text, "rebuild", flags)
	default:
		a.try(text, "provision", flags)
	}
}

// listener names one of hostd's listeners, with its address for those who may know it.
func (a *account) listener(name, url string) string {
	if a.Confined || url == "" {
		return "hostd's " + name + " listener"
	}
	return "hostd's " + name + " listener at " + url
}

func (a *account) tryOperator() {
	a.out.Try = append(a.out.Try, api.Suggestion{Text: "Tell the site's operator that this is host " + a.Host.Name})
}

// adviseTenant names only what the holder of a claim can do.
func (a *account) adviseTenant() {
	try := func(text, verb, flags string) {
		a.out.Try = append(a.out.Try, api.Suggestion{Text: text, Command: command("claim", verb, a.Claim.Ref, flags)})
	}
	switch {
	case a.Claim.Status.Deletion != nil:
		try("Stop waiting for the wipe, which goes on without the claim", "release", "--force")
		return
	case a.out.Cause == api.CauseNoDiskMatches:
		try("See the disks", "inventory", "")
		try("Pick one of them", "rebuild", "--image IMAGE --root-disk KEY=VALUE")
	case a.out.Cause == api.CauseOSNotUp:
		if a.Env.Driver.Console {
			try("See what the machine is doing", "console", "")
		}
		try("Use another image, or allow more time", "rebuild", "--image IMAGE --ready-timeout DURATION")
	case a.out.Cause == api.CauseImageTrouble:
		try("Use another image", "rebuild", "--image IMAGE")
		if a.out.Error.Code == api.CodeImageTooLarge {
			try("Or a larger disk", "rebuild", "--image IMAGE --root-disk KEY=VALUE")
		}
	default:
		a.tryOperator()
		if a.Claim.Status.State == api.ClaimFailed {
			try("Once it is mended, try again", "rebuild", "")
		}
	}
	try("Or give the host back, which wipes it", "release", "")
}
