package explain

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// failed explains an error, and says whether hostd goes on by itself.
func (a *account) failed(f *api.Failure) {
	task := a.Life.Task
	a.out.Error, a.out.Step, a.out.Boot = &f.Error, cmp.Or(a.out.Step, f.Step), cmp.Or(f.Boot, a.out.Boot)
	resumes := a.cause(f)
	if (f.Code == api.CodeCertificateChanged || f.Code == api.CodeCertificateInvalid) && a.retryEffect().RisksData() {
		resumes = false // only a new password resumes a write or a wipe
	}
	a.out.Severity = api.SeverityWarning
	switch {
	case a.Life.Withdrawn():
		a.out.Severity, a.out.Since = api.SeverityBlocked, f.At
		a.detail("The request is over, and a retry does not resume it: %s.", task.Dropped.Message)
		a.out.Try = slices.DeleteFunc(a.out.Try, func(s api.Suggestion) bool { return s.Command == command("host", "retry", a.Host.Ref, "") })
		a.tryWrite("Ask again", "--image IMAGE")
	case task.Halted:
		a.out.Severity, a.out.Since = api.SeverityBlocked, f.At
		if !resumes {
			a.try("Once the cause is mended, go on", "retry", "--wait")
		}
		if a.out.Cause == api.CauseImageTrouble {
			a.suggestGivingUp()
		}
	case !f.RetryAt.IsZero():
		a.out.RetryAt = f.RetryAt
		if f.Attempts > 1 {
			a.detail("It has failed %d times in a row.", f.Attempts)
		}
	case a.Life.Busy():
		a.out.Since = f.At
		a.detail("hostd has given the step %s up, and goes on with the rest.", f.Step)
	default:
		a.out.Since = f.At
		a.detail("Nothing is under way, and the host stays %s.", a.Life.State)
		if f.Step == string(statemachine.StepFetchImage) && a.Life.State == api.StateProvisioned {
			a.detail("The rebuild was dropped before it stopped the OS or changed a disk.")
		}
	}
	if f.Undo != nil {
		a.detail("Powering the agent off or ejecting its media has failed too (%s), and is being retried.", f.Undo.Code)
	}
}

// suggestGivingUp names the way out of a write that has stopped before it changed a disk.
func (a *account) suggestGivingUp() {
	effect, err := statemachine.Preview(a.Life, a.Env, statemachine.Request{Verb: api.VerbAbort}, a.Now)
	// From is empty if an earlier request, which this one replaced, has changed a disk.
	if a.Life.Task.Touched || a.Life.Task.From == "" || err != nil || effect.RisksData() {
		return
	}
	a.detail("No disk has been changed.")
	if a.Life.Task.From == api.StateProvisioned {
		a.try("Or end the request, and keep the OS that the host has", "abort", "--wait")
	} else if a.Host.Status.Claim == nil {
		a.try("Or end the request, which makes the host available again", "abort", "--wait")
	}
}

// retryEffect is what the stopped work would do to the machine if it went on.
func (a *account) retryEffect() api.Effect {
	effect, _ := statemachine.Preview(a.Life, a.Env, statemachine.Request{Verb: api.VerbRetry}, a.Now) // a refused retry does nothing
	return effect
}

// passwordAdvice warns if the right password would resume a wipe or a write, because `host set` asks no question.
func (a *account) passwordAdvice() string {
	const text = "Give the right password"
	switch effect := a.retryEffect(); {
	case !a.Life.Task.Halted:
	case effect.Wipe != "":
		return text + ", which lets the wipe go on"
	case effect.Write:
		return text + ", which lets the image be written"
	}
	return text
}

// cause names what an error comes down to. It returns true if what it suggests needs no retry after it.
func (a *account) cause(f *api.Failure) (resumes bool) {
	say := func(cause api.Cause, summary string) { a.out.Cause, a.out.Summary = cause, summary }
	switch code := f.Code; {
	case code == api.CodeBurnInFailed:
		a.burnInFailed()
	case code == api.CodeBMCUnreachable:
		say(api.CauseBMCUnreachable, "hostd cannot reach the BMC.")
		a.tryProbe("Run this on hostd's machine, to see how far a connection gets")
		a.tryAsAdmin("If the address is wrong, change it", "set", "--bmc URL --password-file FILE")
	case code == api.CodeCredentialsRejected:
		say(api.CausePasswordRejected, "The BMC rejected the user name or the password.")
		a.detail("hostd does not log in again by itself, because BMCs lock accounts.")
		a.tryAsAdmin(a.passwordAdvice(), "set", "--password-file FILE")
		a.try("Or, if the account was locked and is open again", "retry", "")
		return true
	case code == api.CodeCertificateChanged:
		say(api.CauseCertificateChanged, "The BMC shows another certificate than the one that hostd trusts, so it was sent no password.")
		a.detail("A firmware update or a reset does that, and so does another device at the BMC's address.")
		a.tryAsAdmin("If you have checked the new fingerprint, accept it", "set", "--bmc-fingerprint "+presented(f))
		return true
	case code == api.CodeCertificateInvalid:
		say(api.CauseCertificateInvalid, "The BMC's certificate does not pass the check against the CA.")
		a.tryAsAdmin("Give the CA that signed it", "set", "--bmc-ca FILE")
		a.tryAsAdmin("Or, if you have checked its fingerprint, accept it", "set", "--bmc-fingerprint "+presented(f))
		return true
	case code == api.CodeSettingsPending:
		say(api.CauseBMCTrouble, "The BMC takes no boot device until the machine has applied the settings that are pending there.")
		a.detail("hostd starts the machine for that, and starts it again afterwards. Do not cut its power meanwhile.")
		a.suggest("If it takes too long, look at the BMC's job queue", "")
	case code == api.CodeFoundPoweredOn:
		say(api.CauseFoundPoweredOn, "The machine was not off when it was enrolled. It may be in use, so hostd has left it alone.")
		a.try("Keep what it runs", "set", "--adopt")
		a.try("Or let hostd reboot it", "set", "--allow-reboot")
		return true
	case code == api.CodeRamdiskMissing:
		say(api.CauseRamdiskMissing, "The agent cannot be booted, because its ramdisk is missing or incomplete.")
		a.suggest("Build it on hostd's machine, in the folder that the error names",
			"hostctl ramdisk build --kernel FILE --modules DIR --shim FILE --grub FILE --output DIR")
	case code == api.CodeNotConfigured:
		say(api.CauseNotConfigured, "A setting that this step needs is missing. The error names it.")
	case code == api.CodeTimeout && f.Step == string(statemachine.StepWaitAgent):
		a.bootCause(f.Boot)
		a.detail("hostd has stopped waiting for that boot.")
	case code == api.CodeAgentLost:
		say(api.CauseAgentLost, "The agent called in, and then fell silent or made no progress.")
		a.try("Read its last words", "logs", "")
		a.tryConsole()
	case code == api.CodeWrongMachine:
		say(api.CauseWrongMachine, "The machine that answered is not the one that hostd knows as this host, so hostd did not go on.")
		a.try("Compare the BMC address, the MAC and the serial number with the machine's", "get", "")
		a.tryAsAdmin("If its motherboard was replaced, accept the new one", "replace-hardware", "")
	case f.Reason == api.ReasonNoMirrorDisk:
		say(api.CauseNoDiskMatches, "It is not clear which two disks the mirror is to go on, so none was changed.")
		a.try("See the disks", "inventory", "")
		a.tryWrite("Ask again, with hints that pick both", "--image IMAGE --root-disk KEY=VALUE --mirror-disk KEY=VALUE")
		return true
	case f.Reason == api.ReasonOldMirror:
		say(api.CauseDiskFailed, "Another disk is half of an earlier mirror, which could start in place of the new OS, so no disk was changed.")
		a.suggestWipeFirst()
		return true
	case code == api.CodeNoRootDisk && a.mayLackVolume():
		a.out.Cause = api.CauseNoDiskMatches
		a.suggestVolume()
		a.tryWrite("Then ask again", "--image IMAGE")
		return true
	case code == api.CodeDiskFailed && a.Life.State == api.StateQuarantined && a.mayLackVolume():
		a.out.Cause = api.CauseDiskFailed
		a.suggestVolume()
	case code == api.CodeNoRootDisk:
		say(api.CauseNoDiskMatches, "No disk that may be written matches the root disk hints.")
		a.try("See the disks", "inventory", "")
		a.tryWrite("Ask again, with hints that pick one", "--image IMAGE --root-disk KEY=VALUE")
		return true
	case f.Reason == api.ReasonOldConfigDrive:
		say(api.CauseDiskFailed, "Another disk has a config drive that the new OS could read in place of its own, so no disk was changed.")
		a.suggestWipeFirst()
		return true
	case code == api.CodeDiskFailed && f.Step == string(statemachine.StepFetchImage):
		say(api.CauseDiskFailed, "An entry of the keep list matches none of the disks that the agent last saw.")
		a.try("See the disks", "inventory", "")
		a.try("Mend the list", "set", "--keep-disk KEY=VALUE")
	case code == api.CodeDiskFailed:
		say(api.CauseDiskFailed, "A disk could not be written or wiped.")
		a.try("See which, and why", "logs", "")
	case code == api.CodeUnknownDisk && a.Life.Busy():
		say(api.CauseUnknownDisk, "A disk has been fitted since the host was claimed. It may hold someone's data, so the claim's rebuild has stopped.")
		a.try("Take the disk out, or leave it to the claim, and go on", "retry", "--wait")
		return true
	case code == api.CodeUnknownDisk:
		say(api.CauseUnknownDisk, "The machine has a disk that hostd has not wiped, so no claim gets it. The disk has been left as it is.")
		a.try("See which disk is unknown", "get", "")
		a.try("Take the disk out if its data is needed, and then wipe the host", "clean", "--wait")
		return true
	case imageTrouble[code] != "":
		say(api.CauseImageTrouble, imageTrouble[code])
		if f.RetryAt.IsZero() && code != api.CodeStorageFull {
			a.tryWrite("Ask again, with the right image", "--image IMAGE")
			if code == api.CodeImageTooLarge {
				a.tryWrite("Or with a larger disk", "--image IMAGE --root-disk KEY=VALUE")
			}
			return true
		}
	case code == api.CodeCancelled, code == api.CodeLapsed:
		say(api.CauseFailed, "The last request was aborted or dropped. Ask again if it is still wanted.")
		return true
	case code == api.CodeRestored:
		say(api.CauseFailed, "hostd was restored from a backup, and dropped the work that was under way.")
		a.suggest("First check that the machine has not been put to use since the backup", "")
	case f.Reason == api.ReasonWrongIPMIKey && !a.Confined:
		say(api.CauseBMCTrouble, "The BMC accepts the login, but has another IPMI encryption key than the host's credential.")
		credential := a.Host.Ref
		credential.Name = a.Host.Spec.BMC.Credential
		a.suggest("Give the BMC's key", command("credential", "set", credential, "--ipmi-key-file FILE"))
	case f.FromBMC:
		say(api.CauseBMCTrouble, "The BMC answers, but does not do what hostd asks.")
		a.tryProbe("See what it is and what it can do; add --username and --password-file")
		a.suggestReset()
	default:
		say(api.CauseFailed, "A step has failed. The error says why.")
		a.try("See what led to it", "events", "")
	}
	return false
}

// suggestWipeFirst lists the steps from a write that was refused to wiped disks. A host that has stopped takes no other request.
func (a *account) suggestWipeFirst() {
	const text = "If no disk holds data that is needed, wipe them and provision again"
	if a.Life.Task.Halted {
		a.tryAsAdmin("End the request", "abort", "--wait")
	}
	switch status := a.Host.Status; {
	case status.Claim != nil:
		a.suggest("Remove that filesystem from the running OS, and rebuild again", "")
	case len(a.Host.Spec.KeepDisks) > 0: // a wipe may take every disk but that one
		a.suggest("Remove that filesystem yourself, or for a config-2 pass --config-drive nocloud; no wipe reaches a kept disk", "")
	case status.Task == api.VerbRebuild || status.State == api.StateProvisioned:
		a.try(text, "deprovision", "--wait")
		if a.Host.Spec.Cleaning == api.CleanNone {
			a.try("With cleaning off, that wipes nothing", "clean", "--mode metadata --wait")
		}
	default:
		a.try(text, "clean", "--mode metadata --wait")
	}
}

// presented returns the fingerprint of the certificate that was refused, or a placeholder if the error has none.
func presented(f *api.Failure) string { return cmp.Or(f.Fingerprint, "sha256:HEX") }

var imageTrouble = map[api.Code]string{
	api.CodeImageUnreachable: "hostd cannot download the image. Its server must be within reach of hostd's machine.",
	api.CodeImageInvalid:     "The image is missing, or is not one that hostd can use.",
	api.CodeChecksumMismatch: "The image does not match its checksum.",
	api.CodeImageTooLarge:    "The image is too large. Use a smaller one, or pick a larger disk with --root-disk.",
	api.CodeStorageFull:      "hostd has no room for the image. Free some in its data directory.",
}
