package api

import "time"

// Explanation says what a host or a claim is doing or waiting for, and what to
// try. Only its Cause and Severity are for programs; the words may change.
type Explanation struct {
	Ref
	Of       Kind     `json:"of"`
	State    string   `json:"state" doc:"The state of the host or the claim, or deleted."`
	Cause    Cause    `json:"cause" doc:"More causes may be added."`
	Severity Severity `json:"severity" enum:"ok,working,warning,blocked"`
	Summary  string   `json:"summary"`
	Details  []string `json:"details,omitempty"`

	Since    time.Time `json:"since,omitzero" doc:"When this began."`
	Step     string    `json:"step,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	Boot     BootStage `json:"boot,omitempty" doc:"The last stage that the agent's boot reached."`
	Error    *Error    `json:"error,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero" doc:"When hostd tries again by itself."`
	Deadline time.Time `json:"deadline,omitzero" doc:"When hostd stops waiting for the step, or finishes the delete regardless."`

	Console []string `json:"console,omitempty" doc:"The last lines of a recorded console, if the agent or the OS has not come up. A viewer gets none."`

	Try []Suggestion `json:"try,omitempty"`
}

// Suggestion is one thing to try.
type Suggestion struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty" doc:"A hostctl command line. Words in capitals are to be filled in."`
}

// Severity says whether an explanation calls for a person.
type Severity string

// The severities.
const (
	// SeverityOK means that nothing is under way, and nothing is wrong.
	SeverityOK Severity = "ok"
	// SeverityWorking means that work goes on, or waits no longer than is usual.
	SeverityWorking Severity = "working"
	// SeverityWarning means that something looks wrong, though hostd has not stopped.
	SeverityWarning Severity = "warning"
	// SeverityBlocked means that nothing happens until a person acts.
	SeverityBlocked Severity = "blocked"
)

// Cause is what an explanation comes down to. Causes are stable.
type Cause string

// The causes.
const (
	CauseAllWell     Cause = "AllWell"
	CauseWorking     Cause = "Working"
	CauseQueued      Cause = "Queued"
	CauseMaintenance Cause = "Maintenance"
	CauseQuarantined Cause = "Quarantined"
	CauseDeleting    Cause = "Deleting"
	CauseDeleted     Cause = "Deleted"
	// CauseRescue is a host that has been given a live system to boot, in place of its OS.
	CauseRescue Cause = "Rescue"
	// CauseHeld is a held host that waits for a request.
	CauseHeld Cause = "Held"
	// CauseUnsettled is a host that is left alone, because a conform may have left a staged change or a running update on its BMC.
	CauseUnsettled Cause = "Unsettled"
	// CauseNotConforming is a host that its pool does not hand out, because it is not as its profile declares.
	CauseNotConforming Cause = "NotConforming"
	// CauseFailed is an error that has no cause of its own.
	CauseFailed Cause = "Failed"

	CauseNoBMC              Cause = "NoBMC"
	CauseBMCUnreachable     Cause = "BMCUnreachable"
	CauseBMCTrouble         Cause = "BMCTrouble"
	CausePasswordRejected   Cause = "PasswordRejected"
	CauseCertificateChanged Cause = "CertificateChanged"
	CauseCertificateInvalid Cause = "CertificateInvalid"
	// CauseUnhealthy is a host with no error, whose BMC or disk reports a fault of the hardware.
	CauseUnhealthy      Cause = "Unhealthy"
	CauseFoundPoweredOn Cause = "FoundPoweredOn"

	CauseRamdiskMissing    Cause = "RamdiskMissing"
	CauseNotConfigured     Cause = "NotConfigured"
	CauseMediaNeverFetched Cause = "MediaNeverFetched"
	// CauseNoDHCPRequest is given only where hostd serves DHCP.
	CauseNoDHCPRequest Cause = "NoDHCPRequest"
	// CauseNoBootRequest stands in for it where hostd does not.
	CauseNoBootRequest Cause = "NoBootRequest"
	// CauseNetworkBootStalled is a network boot that began, and has not fetched the kernel.
	CauseNetworkBootStalled Cause = "NetworkBootStalled"
	CauseAgentNeverCalled   Cause = "AgentNeverCalled"
	CauseAgentLost          Cause = "AgentLost"
	CauseWrongMachine       Cause = "WrongMachine"

	CauseNoDiskMatches Cause = "NoDiskMatches"
	CauseDiskFailed    Cause = "DiskFailed"
	CauseUnknownDisk   Cause = "UnknownDisk"
	CauseImageTrouble  Cause = "ImageTrouble"

	// CauseOSNotUp is an OS that was written and started, and gave no sign in time.
	CauseOSNotUp Cause = "OSNotUp"

	// CauseNoHost is a claim that waits for a host, and CauseHostLost one whose host is gone.
	CauseNoHost   Cause = "NoHost"
	CauseHostLost Cause = "HostLost"
)
