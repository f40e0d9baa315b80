package rest

import (
	"reflect"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/server/internal/access"
)

const (
	// maxEncodedBytes is about what encodedHosts may hold, which is some thousands of hosts.
	maxEncodedBytes = 4 << 20
	// encodedLife is how long it holds them, so that hosts which are gone or no longer listed make room.
	encodedLife = 5 * time.Minute
)

// encodedHosts keeps the JSON of the hosts that were last listed, since encoding is most of a list's cost.
// A host's version stands for all of it but its status, and that is compared. The zero value is ready for use.
type encodedHosts struct {
	mu    sync.Mutex
	hosts map[hostReader]*encodedHost
	bytes int
}

// hostReader keeps apart what is redacted for different tenants.
type hostReader struct{ hostUID, tenant string }

type encodedHost struct {
	version uint64
	status  api.HostStatus
	text    []byte
}

func (e *encodedHost) size() int {
	if e == nil {
		return 0
	}
	return cap(e.text) + int(reflect.TypeFor[encodedHost]().Size())
}

// encode returns the JSON of a host that has been redacted for a caller.
func (c *encodedHosts) encode(who access.Caller, h *api.Host) ([]byte, error) {
	key := hostReader{h.UID, who.Tenant}
	c.mu.Lock()
	old := c.hosts[key]
	c.mu.Unlock()
	// The first comparison is much the quicker, but misses whatever a view allocates anew.
	if old != nil && old.version == h.Version && (old.status == h.Status || reflect.DeepEqual(&old.status, &h.Status)) {
		return old.text, nil
	}
	text, err := encode(h)
	if err == nil {
		c.keep(key, &encodedHost{h.Version, h.Status, text})
	}
	return text, err
}

func (c *encodedHosts) keep(key hostReader, e *encodedHost) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts == nil {
		c.hosts = map[hostReader]*encodedHost{}
		time.AfterFunc(encodedLife, c.clear)
	}
	if bytes := c.bytes + e.size() - c.hosts[key].size(); bytes <= maxEncodedBytes {
		c.hosts[key], c.bytes = e, bytes
	}
}

func (c *encodedHosts) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hosts, c.bytes = nil, 0
}
