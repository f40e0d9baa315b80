package store

import "context"

// Format is the version of what a store holds. A newer one is refused, and
// raising it takes a migration in current.
const Format = 2

// Readable reports whether the entries of a store in some format can be used as they are. Format 2
// only adds fields and records, but a release that reads format 1 would ignore them and act wrongly.
func Readable(format int) bool { return format == 1 || format == Format }

// Table separates what is held in memory from what is read on demand.
type Table int

const (
	// Objects are all loaded at start.
	Objects Table = iota
	// Records are read when asked for, as events and inventories are.
	Records
)

// Write is one change. A nil Value deletes the key.
type Write struct {
	Table Table
	Key   string
	// Value gives its spare capacity to the store, so that a large one need not be copied.
	Value []byte
	// Prefix makes a delete take every key that starts with Key.
	Prefix bool
}

// Entry is a record and its key.
type Entry struct {
	Key   string
	Value []byte
}

// Store has one writer. Reads may run beside a commit.
type Store interface {
	// Load visits every object and returns the revision of the last commit.
	// value is valid only during the visit.
	Load(ctx context.Context, visit func(key string, value []byte) error) (revision uint64, err error)
	// Commit makes all the writes durable, in order, or none.
	Commit(ctx context.Context, revision uint64, writes []Write) error
	// Read returns a copy of a record, or nil if there is none.
	Read(ctx context.Context, key string) ([]byte, error)
	// Scan returns, in order, up to limit records that start with prefix and sort after after.
	Scan(ctx context.Context, prefix, after string, limit int) ([]Entry, error)
	// Snapshot visits all that both tables held at one revision, and returns that.
	// A value is valid only during its visit. A slow visit may hold up commits.
	Snapshot(ctx context.Context, visit func(Write) error) (revision uint64, err error)
	Close() error
}
