// Package conform plans how a machine is brought into line with its profile, and judges what came of each round.
//
// A plan is made afresh from each reading, and only its first round is carried out. These invariants are kept here:
//
//   - A plan that has a refusal changes nothing.
//   - No round destroys data without the request's consent, on a provisioned host, or where a keep list could cover it.
//   - No round destroys more than the first plan that was made from a whole reading.
//   - A one-off conform that was not asked to delete volumes deletes none.
//   - Each change is tried a limited number of times, so the rounds come to an end.
//
// It does no I/O, reads no clock and starts no goroutine.
package conform
