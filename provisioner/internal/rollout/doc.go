// Package rollout decides which targets a rollout has, what has become of each, and which is next.
//
// A rollout only makes ordinary rebuild requests, and package rules stores what is decided here.
//
//   - A target is brought up to date in every transaction that changes its host or its labels,
//     so a change of hands is never missed, even if it is undone later.
//   - A target leaves the pending state in the transaction that asks for its rebuild, and never
//     comes back to it. So it is rebuilt at most once, whatever crashes.
//   - A new rollout leaves out a host that is pending or being rebuilt in another live one.
//   - Every count comes from an index, so a step's cost does not grow with the number of targets.
//
// The package does no I/O, reads no clock and changes no record that it is given.
package rollout
