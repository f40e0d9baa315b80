package console

import (
	"regexp"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// A host's log keeps its last lines up to both of these limits.
const (
	maxLines = 500
	maxBytes = 32 << 10
)

// secretPath finds the paths of hostd's that hold a secret, which start with a host's uid. Firmware
// and iPXE print the ones that they boot from, and cloud-init one that it cannot reach.
var secretPath = regexp.MustCompile(`/(boot|live|rescue|phone-home)/[0-9a-f]{8}-\S*`)

// Holder is who had a host at some time, and so may read what it printed then.
// The zero value is nobody but the site's own staff.
type Holder struct {
	// tenant is the host's own, unless another's claim held the host. arrived tells that
	// tenant's time with the host from an earlier one, and from that of an earlier tenant of its name.
	tenant  string
	arrived int64
	// claim is the uid of the claim that held the host, and was not being released.
	claim string
}

// holderOf returns who has a host now. The host can be nil.
func holderOf(h *record.Host) (holder Holder) {
	// A claim that was removed before its wipe may have left its OS running.
	if h == nil || (h.Binding == nil && h.Released) {
		return holder
	}
	if h.Binding == nil || h.Binding.Claim.Tenant == h.Tenant {
		holder.tenant, holder.arrived = h.Tenant, h.Arrived.At.UnixMicro()
	}
	if h.Binding != nil && !h.Binding.Releasing {
		holder.claim = h.Binding.UID
	}
	return holder
}

// Reader says whether someone may read what was printed in a holder's time.
type Reader func(Holder) bool

// Staff reads everything.
func Staff(Holder) bool { return true }

// Owner is the tenant that a host belongs to.
func Owner(h *record.Host) Reader {
	return func(was Holder) bool { return was.tenant == h.Tenant && was.arrived == h.Arrived.At.UnixMicro() }
}

// Claimant is the tenant of the claim with a uid.
func Claimant(uid string) Reader { return func(was Holder) bool { return was.claim == uid } }

// line is kept small, since thousands of hosts each have hundreds.
type line struct {
	text   string
	micros int64
	holder *Holder
}

type log struct {
	lines []line
	bytes int
	// terminal has the line that is unfinished. holder and at are those of the last write.
	terminal terminal
	holder   *Holder
	at       time.Time
}

func (l *log) write(data []byte, holder Holder, now time.Time) {
	if l.holder == nil || *l.holder != holder {
		l.endLine()
		l.holder = new(holder)
	}
	l.at = now
	l.terminal.write(data, l.add)
}

// endLine keeps what comes next apart from what came before.
func (l *log) endLine() {
	l.terminal.endLine(l.add)
	l.terminal = terminal{}
}

func (l *log) add(text string) {
	l.lines, l.bytes = append(l.lines, line{text, l.at.UnixMicro(), l.holder}), l.bytes+len(text)
	for len(l.lines) > maxLines || l.bytes > maxBytes {
		l.bytes -= len(l.lines[0].text)
		l.lines[0], l.lines = line{}, l.lines[1:]
	}
}

// read numbers the lines afresh, so that the numbers tell nothing of other holders.
func (l *log) read(reader Reader) []api.LogLine {
	lines := []api.LogLine{}
	show := func(one line) {
		if one.text != "" && reader(*one.holder) {
			lines = append(lines, api.LogLine{Seq: uint64(len(lines) + 1), At: time.UnixMicro(one.micros).UTC(), Text: secretPath.ReplaceAllString(one.text, "/$1/...")})
		}
	}
	for _, one := range l.lines {
		show(one)
	}
	show(line{l.terminal.text(), l.at.UnixMicro(), l.holder})
	return lines
}
