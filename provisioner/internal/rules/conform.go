package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/conform"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// Conform makes a machine as its profile declares. It needs no reading, since the conform's first step
// makes the plan and refuses what the request does not allow.
func (tx *Tx) Conform(r Request[api.Conform], h *record.Host) (*record.Operation, error) {
	c, err := conform.New(tx.State, h, tx.NewOperationID(), r.Body)
	return tx.StartConform(r.Call, h, cmp.Or(c, &record.Conform{Request: r.Body}), err)
}

// StartConform starts a conform, unless the host refuses it or it is flawed. The host's reason goes first.
func (tx *Tx) StartConform(call Call, h *record.Host, c *record.Conform, flaw error) (*record.Operation, error) {
	in := statemachine.Request{Verb: api.VerbConform, Conform: c.Request, SeeVolumes: h.Upkeep.In(record.UpkeepChanging)}
	_, refusal := tx.decide(h, in)
	if err := cmp.Or(refusal, forHost(h, flaw), tx.CheckActive(h.Scope)); err != nil {
		return nil, err
	}
	for other := range record.Hosts.Indexed(tx.State, record.ByEndpoint(h.Link.Endpoint)) {
		if other.Repair != nil {
			return nil, api.Errorf(api.CodeWrongState, "the BMC of host %q is in the middle of a %s; wait for that to end", h.Name, other.Repair.Verb)
		}
	}
	h.Conform = c
	return tx.request(call, h, in)
}

// checkSharedBMC refuses to restart a BMC that may be updating another of its machines.
func (s Snapshot) checkSharedBMC(h *record.Host, repair api.Verb) error {
	if repair != api.VerbResetBMC {
		return nil
	}
	for other := range record.Hosts.Indexed(s.State, record.ByEndpoint(h.Link.Endpoint)) {
		if other.Life.InRounds() || other.Life.Unsettled.Flashing {
			return api.Errorf(api.CodeWrongState, "host %s has the same BMC, which may be updating its firmware", other)
		}
	}
	return nil
}

// Conformed is the finding of how far a conform has got, with any notes for the host's events.
func Conformed(c *record.Conform, notes ...string) Finding {
	return func(tx *Tx, h *record.Host) error {
		const maxNotes = 32
		for _, note := range notes[:min(len(notes), maxNotes)] {
			tx.addStepEvent(h, record.Clip(note, 4*api.MaxTextLength))
		}
		h.Conform = c
		return nil
	}
}

// Booting is the finding of how the machine boots, from a reading during a conform.
func Booting(spec api.ProfileSpec, reading *record.Reading) Finding {
	return func(_ *Tx, h *record.Host) error {
		conform.FollowSpec(h, spec, reading)
		return nil
	}
}

// PutListing stores a record.Listing as JSON, or removes it.
func (tx *Tx) PutListing(h *record.Host, area api.Area, data []byte) {
	tx.putData(record.ListingKey(h.UID, area), data)
}

// And returns the finding of both. f can be nil.
func (f Finding) And(next Finding) Finding {
	if f == nil {
		return next
	}
	return func(tx *Tx, h *record.Host) error { return cmp.Or(f(tx, h), next(tx, h)) }
}
