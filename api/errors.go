package api

import (
	"errors"
	"fmt"
	"net/http"
)

// Code identifies a cause of failure. Codes are stable; messages are not.
type Code string

// Reasons to refuse a request.
const (
	CodeInvalid              Code = "Invalid"
	CodeTooLarge             Code = "TooLarge"
	CodeNotFound             Code = "NotFound"
	CodeMethodNotAllowed     Code = "MethodNotAllowed"
	CodeAlreadyExists        Code = "AlreadyExists"
	CodeConflict             Code = "Conflict"
	CodeWrongState           Code = "WrongState"
	CodeInUse                Code = "InUse"
	CodeProtected            Code = "Protected"
	CodeUnknownScheme        Code = "UnknownScheme"
	CodeDuplicateMachine     Code = "DuplicateMachine"
	CodeIdempotencyKeyReused Code = "IdempotencyKeyReused"
	CodeWatchExpired         Code = "WatchExpired"
	CodeUnauthenticated      Code = "Unauthenticated"
	CodeForbidden            Code = "Forbidden"
	CodeNamespaceTerminating Code = "NamespaceTerminating"
	CodeTenantTerminating    Code = "TenantTerminating"
	CodeUnavailable          Code = "Unavailable"
	CodeInternal             Code = "Internal"
	// CodeLimitExceeded refuses what would take a tenant past its share of the store.
	CodeLimitExceeded Code = "LimitExceeded"
	// CodeTooManyRequests refuses a request, which can be sent again, while its tenant has too many under way.
	CodeTooManyRequests Code = "TooManyRequests"
)

// Reasons for a step to fail.
const (
	CodeBMCUnreachable      Code = "BMCUnreachable"
	CodeBMCBusy             Code = "BMCBusy"
	CodeBMCRefused          Code = "BMCRefused"
	CodeCredentialsRejected Code = "CredentialsRejected" //nolint:gosec // an error code, not a credential
	CodeCertificateChanged  Code = "CertificateChanged"
	CodeCertificateInvalid  Code = "CertificateInvalid"
	CodeAmbiguousSystem     Code = "AmbiguousSystem"
	CodeUnsupported         Code = "Unsupported"
	CodeGone                Code = "Gone"
	CodeMissing             Code = "Missing"
	CodeFoundPoweredOn      Code = "FoundPoweredOn"
	CodeRamdiskMissing      Code = "RamdiskMissing"
	CodeNotConfigured       Code = "NotConfigured"
	CodeAgentLost           Code = "AgentLost"
	CodeWrongMachine        Code = "WrongMachine"
	CodeImageUnreachable    Code = "ImageUnreachable"
	CodeImageInvalid        Code = "ImageInvalid"
	CodeChecksumMismatch    Code = "ChecksumMismatch"
	CodeImageTooLarge       Code = "ImageTooLarge"
	CodeStorageFull         Code = "StorageFull"
	CodeNoRootDisk          Code = "NoRootDisk"
	CodeDiskFailed          Code = "DiskFailed"
	CodeUnknownDisk         Code = "UnknownDisk"
	CodeTimeout             Code = "Timeout"
	CodeLapsed              Code = "Lapsed"
	CodeCancelled           Code = "Cancelled"
	// CodeSettingsPending means that the BMC takes no boot device until the machine has started and applied earlier settings.
	CodeSettingsPending Code = "SettingsPending"
	// CodeChangeFailed means that the BMC accepted a change of settings, volumes or firmware, and did not make it.
	CodeChangeFailed Code = "ChangeFailed"
	// CodeNeedsPower means that the BMC can do this only while the machine is on.
	CodeNeedsPower Code = "NeedsPower"
	// CodeRestored is the error of work that was under way when a backup was taken, once that is restored.
	CodeRestored Code = "Restored"
)

// Reason tells an error that has a remedy of its own from the others of its code.
type Reason string

// The reasons.
const (
	// ReasonOldConfigDrive goes with CodeDiskFailed: another disk has a config drive that the new OS could read.
	ReasonOldConfigDrive Reason = "OldConfigDrive"
	// ReasonOldMirror goes with CodeDiskFailed: another disk is half of an earlier mirror, and may not be cleared.
	ReasonOldMirror Reason = "OldMirror"
	// ReasonNoMirrorDisk goes with CodeNoRootDisk: it is a mirror's second disk that cannot be picked.
	ReasonNoMirrorDisk Reason = "NoMirrorDisk"
	// ReasonWrongIPMIKey goes with CodeBMCRefused: the BMC's encryption key is not the credential's.
	ReasonWrongIPMIKey Reason = "WrongIPMIKey"
)

// Class groups codes by what the lifecycle does about them.
type Class string

// The classes of error.
const (
	// ClassTransient is tried again, with back-off, until the step's deadline.
	ClassTransient Class = "transient"
	// ClassRejected is a password that the BMC refused. hostd does not log in again until it changes or a retry.
	ClassRejected Class = "rejected"
	// ClassPermanent stops the operation until a retry.
	ClassPermanent Class = "permanent"
	// ClassUnsupported means that the driver or the BMC cannot do this at all.
	ClassUnsupported Class = "unsupported"
	// ClassGone means that the thing acted on no longer exists.
	ClassGone Class = "gone"
	// ClassTerminating means that a namespace or tenant is being deleted.
	ClassTerminating Class = "terminating"
)

// Class returns the class of the code. One that is not known is permanent.
func (c Code) Class() Class {
	switch c {
	case CodeBMCUnreachable, CodeBMCBusy, CodeSettingsPending, CodeImageUnreachable, CodeAgentLost, CodeUnavailable, CodeInternal:
		return ClassTransient
	case CodeCredentialsRejected:
		return ClassRejected
	case CodeUnsupported:
		return ClassUnsupported
	case CodeGone:
		return ClassGone
	case CodeNamespaceTerminating, CodeTenantTerminating:
		return ClassTerminating
	default:
		return ClassPermanent
	}
}

// HTTPStatus returns the status with which the API sends the code.
func (c Code) HTTPStatus() int {
	switch c {
	case CodeInvalid, CodeUnknownScheme, CodeUnsupported, CodeIdempotencyKeyReused:
		return http.StatusUnprocessableEntity
	case CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case CodeNotFound:
		return http.StatusNotFound
	case CodeMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case CodeWatchExpired, CodeGone:
		return http.StatusGone
	case CodeUnauthenticated:
		return http.StatusUnauthorized
	case CodeForbidden:
		return http.StatusForbidden
	case CodeTooManyRequests:
		return http.StatusTooManyRequests
	case CodeUnavailable:
		return http.StatusServiceUnavailable
	case CodeStorageFull:
		return http.StatusInsufficientStorage
	case CodeInternal:
		return http.StatusInternalServerError
	default:
		return http.StatusConflict
	}
}

// Error is the one type of failure in hostd.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// FromBMC marks a message that a driver wrote, which may hold the BMC's address.
	FromBMC     bool   `json:"fromBMC,omitempty"`
	Reason      Reason `json:"reason,omitempty" doc:"Tells some errors from the others of their code. More reasons may be added."`
	Fingerprint string `json:"fingerprint,omitempty" doc:"sha256:HEX of the BMC certificate that was refused."`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Because returns a copy of the error with a reason.
func (e *Error) Because(reason Reason) *Error {
	out := *e
	out.Reason = reason
	return &out
}

// AsError returns err as an Error, with the text of every wrapper. An error
// that has no code becomes CodeInternal, and nil stays nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	out := Error{Code: CodeInternal}
	if e, ok := errors.AsType[*Error](err); ok {
		out = *e
	}
	out.Message = err.Error()
	return &out
}

// HasCode reports whether err is, or wraps, an Error with the code.
func HasCode(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e != nil && e.Code == code
}

// Problem is an Error as the API sends it (RFC 9457).
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   Code   `json:"code"`
}

// Problem returns the error in its form for an HTTP reply.
func (e *Error) Problem() Problem {
	status := e.Code.HTTPStatus()
	return Problem{Title: http.StatusText(status), Status: status, Detail: e.Message, Code: e.Code}
}
