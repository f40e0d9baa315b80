package record

import (
	"encoding/json"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// Node is what is kept with a host that is managed through Ironic's API. It is replaced and never changed.
type Node struct {
	nodeapi.Record
	// Fields can hold a password and signed URLs.
	Fields Sealed[json.RawMessage] `json:"fields"`
}

// ByNodeKey is the index key of the host whose node has a key.
func ByNodeKey(scope api.Scope, key nodeapi.Key) string {
	return "node/" + scope.Ref(string(key.Kind)).String() + "/" + key.Value
}
