//go:build linux

package linux

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/base/lldp"
)

const (
	// lldpWait is the usual 30 seconds between a switch's announcements, and a little more.
	lldpWait = 35 * time.Second
	// maxNeighbours is the most that are kept for one NIC. More than one means a hub, or a sender that makes them up.
	maxNeighbours = 4
	// linkScan is the time between two looks at the NICs.
	linkScan = 250 * time.Millisecond
)

// neighbours listens for LLDP on every NIC, from the start of the boot. It sends nothing.
type neighbours struct {
	sys tree
	log *console

	mu    sync.Mutex
	links map[int]*heardLink // by the NIC's index
}

// heardLink is a NIC that has a link, and what it has heard since it got that.
type heardLink struct {
	mac   string
	since time.Time
	// until has when each announcement runs out.
	until map[api.Neighbour]time.Time
}

func (n *neighbours) listen() {
	if err := n.receive(); err != nil {
		n.log.printf("cannot listen for LLDP: %v", err)
		time.Sleep(time.Minute)
	}
}

func (n *neighbours) receive() error {
	protocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_LLDP))
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, int(protocol))
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_ORIGDEV, 1), // a frame is then a NIC's, and not its bond's
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, new(unix.NsecToTimeval(linkScan.Nanoseconds()))),
	); err != nil {
		return err
	}
	joined, payload := map[int]bool{}, make([]byte, 9216)
	var scanned time.Time
	for {
		size, from, err := unix.Recvfrom(fd, payload, 0)
		if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return err
		}
		sender, _ := from.(*unix.SockaddrLinklayer)
		// A switch announces itself as soon as a link is up, which can be before the next scan.
		if time.Since(scanned) > linkScan || (sender != nil && joined[sender.Ifindex] && !n.hasLink(sender.Ifindex)) {
			scanned = time.Now()
			for _, index := range n.scan() {
				if !joined[index] { // a NIC drops the multicast that nobody has asked for
					group := unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_MULTICAST, Alen: 6, Address: [8]byte{0x01, 0x80, 0xc2, 0, 0, 0x0e}}
					joined[index] = unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &group) == nil
				}
			}
		}
		if sender != nil {
			n.hear(sender.Ifindex, payload[:size])
		}
	}
}

func (n *neighbours) hasLink(index int) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.links[index] != nil
}

// scan returns the index of every NIC. One that has lost its link forgets its neighbours, since its cable may have been moved.
func (n *neighbours) scan() (nics []int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	links := map[int]*heardLink{}
	for _, name := range n.sys.list("sys/class/net") {
		if !n.sys.isNIC(name) {
			continue
		}
		index := int(n.sys.number("sys/class/net", name, "ifindex"))
		if nics = append(nics, index); n.sys.text("sys/class/net", name, "carrier") == "1" {
			links[index] = cmp.Or(n.links[index], &heardLink{mac: n.sys.mac(name), since: time.Now(), until: map[api.Neighbour]time.Time{}})
		}
	}
	n.links = links
	return nics
}

func (n *neighbours) hear(index int, payload []byte) {
	heard, ttl, ok := lldp.Parse(payload)
	n.mu.Lock()
	defer n.mu.Unlock()
	link := n.links[index]
	if !ok || link == nil {
		return
	}
	for old, until := range link.until {
		if (old.Chassis == heard.Chassis && old.Port == heard.Port) || time.Now().After(until) {
			delete(link.until, old)
		}
	}
	if heard.MAC = link.mac; ttl > 0 && len(link.until) < maxNeighbours {
		link.until[heard] = time.Now().Add(ttl)
	}
}

func (n *neighbours) list() (all []api.Neighbour) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, link := range n.links {
		for heard, until := range link.until {
			if time.Now().Before(until) {
				all = append(all, heard)
			}
		}
	}
	slices.SortFunc(all, func(a, b api.Neighbour) int {
		return cmp.Or(cmp.Compare(a.MAC, b.MAC), cmp.Compare(a.Chassis, b.Chassis), cmp.Compare(a.Port, b.Port))
	})
	return all
}

// await returns once each link has heard a neighbour or has been up for lldpWait, and after that long at the latest.
func (n *neighbours) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lldpWait)
	defer cancel()
	if n.awaited() {
		n.log.printf("listening for LLDP neighbours, for up to %s", lldpWait)
	}
	_ = backoff.Until(ctx, linkScan, linkScan, func() (bool, error) { return !n.awaited(), nil }) // silence is an answer too
}

func (n *neighbours) awaited() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, link := range n.links {
		if len(link.until) == 0 && time.Since(link.since) < lldpWait {
			return true
		}
	}
	return false
}
