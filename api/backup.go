package api

// What the audit trail says of a backup and a restore.
const (
	VerbBackup   Verb = "backup"
	VerbRestore  Verb = "restore"
	KindDatabase Kind = "Database"
)

// CodeRestored is the error of work that was under way when a backup was taken, once that is restored.
const CodeRestored Code = "Restored"
