package api

import (
	"bytes"
	"encoding/json"
	"time"
)

// The kinds of signed document.
const (
	KindErasure     Kind = "Erasure"
	KindErasurePage Kind = "ErasurePage"
)

// Erasure is the signed record of what one wipe did to one disk.
//
// A record that was decoded from JSON encodes as the same JSON, whatever its fields are set to
// afterwards. So its signature also holds for fields that this version does not know.
type Erasure struct {
	Kind   Kind   `json:"kind"`
	Number uint64 `json:"number" doc:"The record's place in the site's chain, from 1."`
	// RestoredAt tells apart two records that have the same number.
	RestoredAt time.Time `json:"restoredAt,omitzero" doc:"The last restore from a backup before this record. A restore gives numbers out again."`
	Part       int       `json:"part" doc:"Which of its wipe's records this is, from 1."`
	Parts      int       `json:"parts" doc:"How many records its wipe has. Their numbers are consecutive."`

	Disk    ErasureDisk    `json:"disk,omitzero" doc:"Absent if hostd does not know which disks the wipe was about."`
	Beneath *Beneath       `json:"beneath,omitempty" doc:"Absent unless the disk is a RAID volume and the BMC could be read."`
	Host    ErasureHost    `json:"host"`
	Claim   ErasureClaim   `json:"claim,omitzero" doc:"The claim whose release or eviction owed the wipe."`
	Request ErasureRequest `json:"request"`

	Method    WipeMethod        `json:"method,omitempty" doc:"The last method that the agent tried."`
	Driver    string            `json:"driver,omitempty" doc:"The driver, if it was asked to wipe in place of the agent."`
	Class     SanitizationClass `json:"class" doc:"What was achieved, in the terms of NIST SP 800-88: none, clear or purge."`
	ReadBack  ReadBack          `json:"readBack"`
	StartedAt time.Time         `json:"startedAt" doc:"When hostd ordered the wipe."`
	EndedAt   time.Time         `json:"endedAt" doc:"When hostd had the report on all disks, or stopped waiting for it."`
	Result    ErasureResult     `json:"result"`
	Error     Code              `json:"error,omitempty"`

	Private       ErasurePrivate `json:"private,omitzero" doc:"Not shown to a tenant. The signature covers it through privateDigest."`
	PrivateDigest string         `json:"privateDigest"`
	Previous      string         `json:"previous,omitempty" doc:"The digest of the record before this one."`
	KeyID         string         `json:"keyID"`
	Signature     string         `json:"signature"`

	decodedFrom string
}

// erasureFields is an Erasure without its methods.
type erasureFields Erasure

// UnmarshalJSON implements json.Unmarshaler.
func (e *Erasure) UnmarshalJSON(data []byte) error {
	*e = Erasure{decodedFrom: string(bytes.TrimSpace(data))}
	return json.Unmarshal(data, (*erasureFields)(e))
}

// MarshalJSON implements json.Marshaler.
func (e Erasure) MarshalJSON() ([]byte, error) {
	if e.decodedFrom != "" {
		return []byte(e.decodedFrom), nil
	}
	return json.Marshal(erasureFields(e))
}

// ErasureDisk identifies the disk of an Erasure.
type ErasureDisk struct {
	Name      string `json:"name,omitempty"`
	Serial    string `json:"serial,omitempty"`
	WWN       string `json:"wwn,omitempty"`
	Vendor    string `json:"vendor,omitempty"`
	Model     string `json:"model,omitempty"`
	SizeBytes int64  `json:"sizeBytes,omitempty"`
}

// ErasureHost identifies the host of an Erasure. Its scope is in ErasurePrivate.
type ErasureHost struct {
	Name   string `json:"name"`
	UID    string `json:"uid"`
	Serial string `json:"serial,omitempty" doc:"The machine's serial number."`
}

// ErasureClaim identifies the claim whose data a wipe was to remove.
type ErasureClaim struct {
	Ref
	UID       string `json:"uid"`
	TenantUID string `json:"tenantUID,omitempty"`
}

// ErasureRequest is the request that led to a wipe.
type ErasureRequest struct {
	Verb  Verb         `json:"verb"`
	Of    Kind         `json:"of,omitempty" doc:"What the verb was asked of: a host, claim, pool, namespace or tenant."`
	At    time.Time    `json:"at"`
	Mode  CleaningMode `json:"mode"`
	Actor string       `json:"actor,omitempty" doc:"Who asked, if that was a token of the claim's tenant. private.actor names anyone."`
}

// ErasurePrivate is the part of an Erasure that a tenant is not shown.
type ErasurePrivate struct {
	Salt   string `json:"salt" doc:"Keeps the rest from being guessed from its digest."`
	Actor  string `json:"actor,omitempty" doc:"Who asked. Absent if the request is older than erasure records."`
	Target Ref    `json:"target,omitzero" doc:"What the verb was asked of."`
	Scope  Scope  `json:"scope" doc:"The host's tenant and namespace."`
	Detail string `json:"detail,omitempty"`
}

// ErasureResult is what became of the disk of an Erasure.
type ErasureResult string

// The results. More may be added.
const (
	ErasureWiped  ErasureResult = "wiped"
	ErasureFailed ErasureResult = "failed"
	// ErasureKept and ErasureShared are disks that were left alone, as DiskKept and DiskShared are.
	ErasureKept   ErasureResult = "kept"
	ErasureShared ErasureResult = "shared"
	// ErasureMissing is a disk that the host was known to have, and that the agent did not find.
	ErasureMissing ErasureResult = "missing"
	// ErasureUnreached is as DiskUnreached. The record has an error if the drive is known to hold data that the wipe was to remove.
	ErasureUnreached ErasureResult = "unreached"
	// ErasureUnconfirmed is a wipe that was ordered and never reported on. It may have done all, some or none of its work.
	ErasureUnconfirmed ErasureResult = "unconfirmed"
	// ErasureDelegated is a wipe that a driver says it has done, without saying to which disks or how.
	ErasureDelegated ErasureResult = "delegated"
)

// SanitizationClass is a class of NIST SP 800-88.
type SanitizationClass string

// The classes.
const (
	// SanitizationNone means that hostd claims neither of the others.
	SanitizationNone  SanitizationClass = "none"
	SanitizationClear SanitizationClass = "clear"
	SanitizationPurge SanitizationClass = "purge"
)

// ReadBack is what was read from a disk after a wipe, to check it.
type ReadBack struct {
	Extent    ReadBackExtent `json:"extent"`
	ZeroBytes int64          `json:"zeroBytes,omitempty" doc:"How many bytes were found to be zero."`
	Markers   int            `json:"markers,omitempty" doc:"How many markers were written before the drive erased itself, and were gone afterwards."`
}

// ReadBackExtent says how much of a disk passed the check.
type ReadBackExtent string

// The extents.
const (
	ReadBackWholeDisk ReadBackExtent = "whole-disk"
	// ReadBackSignatures is the places of partition tables and signatures.
	ReadBackSignatures ReadBackExtent = "signatures"
	// ReadBackNone means that no check is known to have passed.
	ReadBackNone ReadBackExtent = "none"
	// ReadBackUnreported is a wipe by an agent that is too old to say what it checked.
	ReadBackUnreported ReadBackExtent = "unreported"
)

// ErasureFilter selects erasure records. Every field that is set must match.
type ErasureFilter struct {
	// Serial is a disk's serial number, in any case.
	Serial string `json:"serial,omitempty"`
	// Host is a host's name or uid.
	Host string `json:"host,omitempty"`
	// Tenant keeps the records of the claims of the tenant that has this name now.
	Tenant string `json:"tenant,omitempty"`
}

// ErasureList is one or more pages of erasure records, oldest first.
type ErasureList struct {
	Items []Erasure `json:"items" nullable:"false"`
	Next  string    `json:"next" doc:"Pass as after to get the next page. Empty on the last one."`
	// Pages is kept as JSON for the reason that an Erasure is.
	Pages []json.RawMessage `json:"pages" nullable:"false" doc:"A signed statement of what each page holds. To join pages, join both items and pages."`
}

// ErasureKey is the public key that a site's erasure records are checked with.
type ErasureKey struct {
	KeyID string `json:"keyID"`
	PEM   string `json:"pem" doc:"An Ed25519 public key."`
}
