package api

import "encoding/json"

// MaxApplyItems is the most resources in one apply. At most MaxBatch of them may be new claims.
const MaxApplyItems = 25000

// Apply asks for resources to be made or changed, all or none.
type Apply struct {
	Items []ApplyItem `json:"items" doc:"In any order."`
}

// ApplyOptions are the query parameters of an apply.
type ApplyOptions struct {
	// DryRun reports what would happen, and stores nothing.
	DryRun bool
	// AllowWrites permits new claims, a pool that is to conform more hosts, and changes that let an earlier write or wipe go ahead.
	AllowWrites bool
}

// ApplyItem is what is wanted of one resource. Labels, annotations and spec are
// a JSON merge patch: what is left out is kept, and null removes.
type ApplyItem struct {
	Kind Kind `json:"kind" doc:"Tenant, Namespace, Credential, Image, Profile, Pool, Host or Claim."`
	Ref
	Labels      json.RawMessage `json:"labels,omitempty"`
	Annotations json.RawMessage `json:"annotations,omitempty"`
	Spec        json.RawMessage `json:"spec,omitempty"`
	Login       *Login          `json:"login,omitempty" doc:"For a host, in place of spec.bmc.credential."`
	FirstBoot   *FirstBoot      `json:"firstBoot,omitempty" doc:"For a claim, and used only when it is made."`
}

// Applied is what an apply did or, in a dry run, would do.
type Applied struct {
	DryRun  bool          `json:"dryRun"`
	Items   []AppliedItem `json:"items" nullable:"false" doc:"In the order of the request."`
	Boots   []Ref         `json:"boots,omitempty" doc:"The hosts that are booted as a result. One that is found powered on waits, unless it has allowReboot."`
	Resumes []Ref         `json:"resumes,omitempty" doc:"The hosts where a write or wipe that was asked for earlier goes ahead: it had stopped, or a claim waited for a host."`
}

// AppliedItem is what became of one resource.
type AppliedItem struct {
	Kind Kind `json:"kind"`
	Ref
	Result    ApplyResult  `json:"result" enum:"created,changed,unchanged"`
	Diff      []Difference `json:"diff,omitempty" doc:"Of a new resource, only in a dry run."`
	Writes    bool         `json:"writes,omitempty" doc:"It is a new claim, so a host's disk is written, or a pool that may now change and wipe the volumes of more hosts."`
	Operation string       `json:"operation,omitempty" doc:"The work that it started."`
	Note      string       `json:"note,omitempty"`
}

// ApplyResult says whether a resource is new, different or as it was.
type ApplyResult string

// The results of applying an item.
const (
	ApplyCreated   ApplyResult = "created"
	ApplyChanged   ApplyResult = "changed"
	ApplyUnchanged ApplyResult = "unchanged"
)

// Difference is one field that an apply changes. Long values are cut short.
type Difference struct {
	Field  string `json:"field"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Hidden bool   `json:"hidden,omitempty" doc:"The values are secret, and left out."`
}

// Refusal is why one item of an apply cannot be applied.
type Refusal struct {
	Item int `json:"item" doc:"Its index in the request, from zero."`
	Error
}

// ApplyError lists every item for which an apply was refused. Nothing was stored.
type ApplyError struct{ Refusals []Refusal }

func (e *ApplyError) Error() string { return e.Unwrap().Error() }

// Unwrap returns an Error with the code of the first refusal.
func (e *ApplyError) Unwrap() error {
	if len(e.Refusals) == 0 {
		return Errorf(CodeInvalid, "nothing was applied")
	}
	first := e.Refusals[0]
	return Errorf(first.Code, "nothing was applied (items refused: %d); item %d: %s", len(e.Refusals), first.Item, first.Message)
}
