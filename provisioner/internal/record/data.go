package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// These are the keys of data that is read on demand, and is not held in memory.

// AuditPrefix starts the keys of the audit trail's entries.
const AuditPrefix = "audit/"

// HostDataPrefix starts the keys of the data that is removed with a host.
func HostDataPrefix(uid string) string { return "host/" + uid + "/" }

// EventPrefix starts the keys of a host's events.
func EventPrefix(uid string) string { return HostDataPrefix(uid) + "event/" }

// InventoryKey holds a host's whole inventory.
func InventoryKey(uid string) string { return HostDataPrefix(uid) + "inventory" }

// ReadingKey holds the Reading that a host was last compared by.
func ReadingKey(uid string) string { return HostDataPrefix(uid) + "reading" }

// LogKey holds the last lines of a host's agent log.
func LogKey(uid string) string { return HostDataPrefix(uid) + "log" }

// FirstBootKey holds a deployment's sealed first-boot data.
func FirstBootKey(deployment string) string { return "first-boot/" + deployment }

// SeqKey is the key of an event or an audit entry. Such keys sort by seq.
func SeqKey(prefix string, seq uint64) string { return fmt.Sprintf("%s%016x", prefix, seq) }

// AuditCount is the length of the audit trail, which is too long to count at each start.
type AuditCount struct {
	Entries int `json:"entries"`
}

// Key implements Record.
func (*AuditCount) Key() string { return string(Counts) + "audit" }

// IndexKeys implements Record.
func (*AuditCount) IndexKeys() []string { return nil }

// AuditLength counts the entries of the audit trail.
func (s *State) AuditLength() int {
	return cmp.Or(Get[*AuditCount](s, (&AuditCount{}).Key()), &AuditCount{}).Entries
}

// JSON encodes one of hostd's own types, all of which can be encoded.
func JSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// JSONText is JSON as a string, with one copy fewer than a conversion. That counts for first-boot data.
func JSONText[T any](value T) string {
	var text strings.Builder
	if err := json.NewEncoder(&text).Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
