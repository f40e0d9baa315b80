package erase

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/base/nvme"
)

// From the NVM Express Base Specification 2.0.
const (
	opGetLog, opFormat, opSanitize = 0x02, 0x80, 0x84

	// Offsets in the controller's identity.
	atCMIC, atOACS, atSANICAP, atNN, atFNA = 76, 256, 328, 516, 524

	cmicSeveralControllers             = 1 << 1
	oacsFormat                         = 1 << 1
	sanicapCrypto, sanicapBlock        = 1 << 0, 1 << 1
	sanicapAny                         = 0b111
	fnaAllNamespaces                   = 0b11
	formatEraseUserData                = 1 << 9
	exitFailure, block, crypto         = 1, 2, 4
	allowExit                          = 1 << 3
	logSanitize                        = 0x81
	stateRunning, stateFailed          = 2, 3
	everyNamespace              uint32 = 0xffffffff
)

const (
	formatTimeout = 2 * time.Hour
	sanitizeStall = 2 * time.Hour
)

var le = binary.LittleEndian

type namespace struct {
	send nvme.Queue
	id   uint32
}

// drive returns what the controller can do to a namespace of this size without reaching another.
func (n namespace) drive(size int64) Drive {
	controller, err := n.send.Controller()
	space, spaceErr := n.send.Namespace(n.id)
	if err := errors.Join(err, spaceErr); err != nil {
		return Drive{Withheld: fmt.Sprintf("the NVMe drive does not say what it can do: %v", err)}
	}
	if space.Size != size {
		return Drive{Withheld: "the disk is only a part of an NVMe namespace"}
	}
	var d Drive
	if controller[atSANICAP]&sanicapAny != 0 {
		d.Settle = n.settle
	}
	alone := n.alone(controller)
	offer := func(name api.WipeMethod, reachesAll bool, run func(context.Context, Progress) error) {
		if reachesAll && !alone {
			d.Withheld = "erasing the whole NVMe drive could reach its other namespaces"
		} else {
			d.Methods = append(d.Methods, Method{name, run})
		}
	}
	for _, kind := range []struct {
		bit    byte
		action uint32
	}{{sanicapBlock, block}, {sanicapCrypto, crypto}} {
		if controller[atSANICAP]&kind.bit != 0 {
			offer(api.WipeNVMeSanitize, true, func(ctx context.Context, p Progress) error { return n.sanitize(ctx, kind.action, p) })
		}
	}
	if controller[atOACS]&oacsFormat != 0 {
		offer(api.WipeNVMeFormat, controller[atFNA]&fnaAllNamespaces != 0, func(context.Context, Progress) error {
			return n.send(nvme.Command{Opcode: opFormat, Namespace: n.id, CDW10: space.Layout | formatEraseUserData, Timeout: formatTimeout})
		})
	}
	return d
}

// alone reports whether the drive is sure to have no other namespace, not even
// one that is detached or that only another machine sees.
func (n namespace) alone(controller nvme.Controller) bool {
	list := n.send.Active
	switch {
	case le.Uint32(controller[atNN:]) == 1:
		return true
	case controller.ManagesNamespaces():
		list = n.send.Allocated
	case controller[atCMIC]&cmicSeveralControllers != 0:
		return false
	}
	ids, err := list()
	return err == nil && slices.Equal(ids, []uint32{n.id})
}

func (n namespace) sanitize(ctx context.Context, action uint32, progress Progress) error {
	// Without allowExit, a sanitize that fails leaves the drive unusable until one succeeds.
	if err := n.send(nvme.Command{Opcode: opSanitize, CDW10: action | allowExit, Timeout: nvme.Timeout}); err != nil {
		return err
	}
	failed, err := n.await(ctx, progress)
	if failed {
		return errors.Join(errors.New("the drive says that it failed"), n.leaveFailure())
	}
	return err
}

// settle waits for a sanitize from an earlier boot, which a power cut does not end.
func (n namespace) settle(ctx context.Context, progress Progress) error {
	failed, err := n.await(ctx, progress)
	if failed {
		return n.leaveFailure()
	}
	return err
}

func (n namespace) leaveFailure() error {
	return n.send(nvme.Command{Opcode: opSanitize, CDW10: exitFailure, Timeout: nvme.Timeout})
}

func (n namespace) await(ctx context.Context, progress Progress) (failed bool, err error) {
	const dwords = 128
	log, last, movedAt := make([]byte, 4*dwords), uint16(0), time.Now()
	for {
		err := n.send(nvme.Command{Opcode: opGetLog, Namespace: everyNamespace, CDW10: logSanitize | (dwords-1)<<16, Data: log, Timeout: nvme.Timeout})
		if err != nil {
			return false, fmt.Errorf("reading the sanitize status: %w", err)
		}
		if state := log[2] & 7; state != stateRunning {
			return state == stateFailed, nil
		}
		if done := le.Uint16(log); done != last {
			last, movedAt = done, time.Now()
			progress(float64(done) / (1 << 16))
		} else if time.Since(movedAt) > sanitizeStall {
			return false, fmt.Errorf("the drive's sanitize has made no progress for %s", sanitizeStall)
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return false, err
		}
	}
}
