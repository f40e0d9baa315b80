// Package statemachine is a host's lifecycle as a pure function. [Next] takes a
// stored [Host] and something that happened to it, and returns the host to store
// and the step to run. The scenarios in testdata are its specification.
//
// The package does no I/O, reads no clock and starts no goroutine. It imports
// only api, internal/identity and a few pure packages of the standard library.
//
// # Tables
//
// A verb starts a task in a state, and the state's plan lists the task's steps.
// Each of these has one table: verbs.go, states.go and steps.go. A fourth, in
// failures.go, says what each class of error does. A missing row fails a test.
//
// # Invariants
//
// Disks:
//   - Only a [Request] starts a task that writes or wipes, and the task is used once.
//     intent.go has what ends it sooner: an abort, [IntentLifetime], [Edited] and [Replaced].
//     Only the wipe that a release owes outlives its task.
//   - Only disks.go changes Host.Disks and Host.Seen. Every disk is set to dirty before a write
//     is handed out, and to cleared or erased only by a wipe that succeeds. A new disk is unknown.
//   - A claim's deploy looks at the disks before it writes, and goes no further if one is unknown.
//
// Steps:
//   - The caller stores the host before it runs the step, and every step is safe to repeat.
//   - A [Result] counts only if it carries the current Host.Run.
//   - A host that is stored with a state, a task or a step that has no row is halted
//     with an error. No step is handed out for it until a request replaces its task.
//
// Held hosts:
//   - No registration or inspection begins without a [Request]. Work that was asked for, and parking, go on as ever.
//   - A delete powers one off only to wipe it, or if it runs the agent or an OS that hostd wrote.
//
// Kexec:
//   - The agent's boot is ended before it mounts a disk, so that agent gets no other job.
//   - It starts the kernel only on a stored yes. Before that, every failure leads to a boot through firmware.
//
// Rescues:
//   - A rescue begins only after a power-off, and ends before an agent's boot is made. So a
//     rescue system never runs beside a token of its own host.
//   - No wait for the OS runs from its start until hostd has booted the OS again.
//
// Conforms:
//   - Host.Unsettled is stored before the BMC gets a change. From the end of the rounds until the BMC or an
//     operator clears it, no step boots the machine, and none cuts its power while an update may be running.
//   - No disk counts as wiped once a change of volumes has been handed out.
//
// Deletes:
//   - A stored delete ends in Decision.Remove by its deadline, whatever else is true
//     of the host. A deadline that passed during downtime is extended once, by [Grace].
//   - Cleanup gives up on a BMC's refusal before the step's time is over only if the refusal is known to be final.
//
// Flags. [Host.Phase] sums up the flags of a [Task]. A new task starts with all of them
// clear, with two exceptions: a deploy that replaces a halted one keeps its Begun, and
// a registration that is restored from a backup starts halted. After that:
//   - Halted is set only by Task.halt, and cleared only by Task.goTo.
//   - Paused, Unhurried and Admitted are decided by machine.held, and a halt clears
//     Admitted. So a task that is halted, paused or unhurried holds no deploy slot.
//   - Begun and Touched are set as a step is handed out, and are never cleared.
//   - A host is warm or warming only while it is available, wiped and unclaimed. warm.go has the rest.
//   - Host.Boot is made only by machine.beginBoot, and ended only by machine.endBoot.
//   - Host.Awake and Host.Media are set before the step that could make them true,
//     so that a crash cannot leave a machine on, or media in, without hostd knowing.
package statemachine
