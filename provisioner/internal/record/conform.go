package record

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// Conform is a conform that is under way, or that may have left something on the BMC. It is replaced and never changed.
type Conform struct {
	ID      string      `json:"id"`
	Request api.Conform `json:"request"`
	// Profile is a copy, so that later edits change nothing.
	Profile Profile `json:"profile"`
	// Tenant is the uid of the tenant whose part of the cache holds the files, and Digests has those of the verified ones, by component.
	Tenant  string            `json:"tenant"`
	Digests map[string]string `json:"digests,omitempty"`

	// OneOff is set if the profile is not a stored one. Such a conform deletes no volume if SpareVolumes is
	// set, and otherwise all that each controller has until that is in Cleared, even those that are as declared.
	OneOff       bool     `json:"oneOff,omitempty"`
	SpareVolumes bool     `json:"spareVolumes,omitempty"`
	Cleared      []string `json:"cleared,omitempty"`

	// Unverified are the components whose files the next fetch is for.
	Unverified []string `json:"unverified,omitempty"`

	// Checked is set once all that the profile declares has been read. MayLose is what the plan destroyed then, and no later round destroys more.
	Checked bool           `json:"checked,omitempty"`
	MayLose []api.DataLoss `json:"mayLose,omitempty"`
	// Tried counts how often each change has been in a round, so that none is tried for ever. It is nil until the first.
	Tried map[string]int `json:"tried,omitempty"`
	// NeedsPower is set once the BMC has turned a change down because the machine was off.
	NeedsPower bool `json:"needsPower,omitempty"`

	// Round has the changes of the latest round. The BMC has finished with those before Next, and may have heard of the first Handed.
	Round  []Change `json:"round,omitempty"`
	Next   int      `json:"next,omitempty"`
	Handed int      `json:"handed,omitempty"`
	// Restored is set if the record is from a backup, and so may not have every change that was handed out.
	Restored bool `json:"restored,omitempty"`
}

// Change is one call that changes a machine. Its area says which fields it has.
type Change struct {
	Area api.Area `json:"area"`

	Component string `json:"component,omitempty"`
	Version   string `json:"version,omitempty"`
	// From is the version that ran when the change was planned.
	From string `json:"from,omitempty"`

	BIOS       map[string]string `json:"bios,omitempty"`
	SecureBoot bool              `json:"secureBoot,omitempty"`

	// A change of volumes has one of Delete, Prepare and Create, and the drives that it destroys the data on.
	Controller string             `json:"controller,omitempty"`
	Delete     *api.Volume        `json:"delete,omitempty"`
	Prepare    []string           `json:"prepare,omitempty"`
	Create     *drivers.NewVolume `json:"create,omitempty"`
	Drives     []api.Drive        `json:"drives,omitempty"`

	// Accepted is the BMC's answer.
	Accepted *drivers.Change `json:"accepted,omitempty"`
}

// UnknownVersion stands for the version of a file that came without one.
const UnknownVersion = "the version in its file"

// ShownBy reports whether a version is the one that an update is to bring. If that is not known, any new one is.
func (c Change) ShownBy(running string) bool {
	return running == c.Version || (c.Version == UnknownVersion && running != "" && running != c.From)
}

// Losses lists the volume and the drives whose data the change destroys.
func (c Change) Losses() (losses []api.DataLoss) {
	if c.Delete != nil {
		losses = append(losses, api.DataLoss{Controller: c.Controller, Volume: c.Delete})
	}
	for _, drive := range c.Drives {
		losses = append(losses, api.DataLoss{Controller: c.Controller, Drive: &drive})
	}
	return losses
}

// SameLoss reports whether two losses are of one volume or one drive. A drive's state and size can differ, since preparing it changes those.
func SameLoss(a, b api.DataLoss) bool {
	if a.Volume != nil && b.Volume != nil {
		return a.Controller == b.Controller && a.Volume.Same(*b.Volume)
	}
	return a.Drive != nil && b.Drive != nil && a.Controller == b.Controller && a.Drive.ID == b.Drive.ID && a.Drive.Serial == b.Drive.Serial
}

// HasLoss reports whether a loss is in a list.
func HasLoss(list []api.DataLoss, loss api.DataLoss) bool {
	return slices.ContainsFunc(list, func(other api.DataLoss) bool { return SameLoss(loss, other) })
}

// SettleConform makes the host's record of its conform follow its lifecycle, which is stored before a step runs.
func (h *Host) SettleConform() {
	switch c := h.Conform; {
	case c == nil:
	case !h.Life.InRounds() && !h.Life.Unsettled.Staged:
		h.Conform = nil
	case h.Life.Task.Step.HandsOver() && c.Handed <= c.Next:
		h.Conform = Edit(c)
		h.Conform.Handed = c.Next + 1
		if c.OneOff { // nothing compares the changed machine with its own profile
			h.Verdict = nil
		}
		for _, loss := range c.Round[c.Next].Losses() {
			if (loss.Volume != nil || loss.Drive.Direct) && !HasLoss(h.Destroyed, loss) && len(h.Destroyed) < MaxSummaryItems {
				h.Destroyed = append(slices.Clip(h.Destroyed), loss)
			}
		}
	}
}

// Spec is the whole of the profile's spec, with its secrets.
func (c *Conform) Spec(key Key) (api.ProfileSpec, error) {
	return c.Profile.Whole.Open(key, c.Profile.UID)
}

// Origin is where one of the profile's files comes from. Once it has been verified, that is by its digest.
func (c *Conform) Origin(file api.FirmwareFile) Origin {
	from := Origin{URL: file.URL, Checksum: file.Checksum, Tenant: c.Tenant, File: FileFirmware}
	if file.Checksum == "" && c.OneOff {
		from.Unverified = c.ID
	}
	if digest := c.Digests[file.Component]; digest != "" {
		from.Checksum = digest
	}
	return from
}
