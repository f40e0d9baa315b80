package ipmibmc

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/types"
	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// Completion codes.
const (
	done        types.CompletionCode = 0
	noParameter types.CompletionCode = 0x80
	badLength   types.CompletionCode = 0xc7
	badField    types.CompletionCode = 0xcc
	notNow      types.CompletionCode = 0xd5
	failed      types.CompletionCode = 0xff
)

// busyCodes are: busy, timed out, out of space and initialising.
var busyCodes = []types.CompletionCode{0xc0, 0xc3, 0xc4, 0xd2}

func is(a, b types.Command) bool { return a.NetFn == b.NetFn && a.ID == b.ID }

func callOf(c types.Command) bmc.Call {
	switch {
	case is(c, types.CommandGetChannelAuthCapabilities), is(c, types.CommandGetChannelCipherSuites), is(c, types.CommandSetSessionPrivilegeLevel):
		return bmc.CallLogin
	case is(c, types.CommandCloseSession):
		return bmc.CallLogout
	case is(c, types.CommandChassisControl):
		return bmc.CallPower
	case is(c, types.CommandSetSystemBootOptions):
		return bmc.CallBoot
	case is(c, types.CommandColdReset):
		return bmc.CallReset
	case is(c, types.CommandSetUserPassword):
		return bmc.CallPassword
	}
	return bmc.CallRead
}

// commands is go-ipmi's set, with ours for whatever touches the machine.
func (s *Server) commands() *handlers.Registry {
	r := handlers.NewRegistry()
	r.Use(s.injectFaults)
	r.Use(s.moveConsole)
	r.Use(s.addressByWords)
	handlers.RegisterAllHandlers(r)
	add := func(c types.Command, size int, run func(request []byte) ([]byte, types.CompletionCode)) {
		r.RegisterFunc(c, func(_ context.Context, _ *handlers.HandlerContext, request []byte) ([]byte, types.CompletionCode, error) {
			if len(request) < size {
				return nil, badLength, nil
			}
			s.chassis.Lock()
			defer s.chassis.Unlock()
			answer, code := run(request)
			return answer, code, nil
		})
	}
	add(types.CommandGetChassisStatus, 0, s.status)
	add(types.CommandChassisControl, 1, s.control)
	add(types.CommandSetSystemBootOptions, 2, s.setBootOption)
	add(types.CommandGetSystemBootOptions, 1, s.bootOption)
	add(types.CommandColdReset, 0, s.reset)
	add(types.CommandChassisIdentify, 0, s.identify)
	add(types.CommandGetSELInfo, 0, s.selInfo)
	add(types.CommandReserveSEL, 0, s.reserveSEL)
	add(types.CommandGetSELEntry, 6, s.selEntry)
	add(types.CommandSetUserPassword, 18, s.setPassword)
	add(types.CommandGetSystemGUID, 0, func([]byte) ([]byte, types.CompletionCode) { return s.core.GUID[:], done })
	if s.has(WrongAuthCaps) { // no way to log in, and no IPMI 2.0
		add(types.CommandGetChannelAuthCapabilities, 0, func([]byte) ([]byte, types.CompletionCode) {
			return []byte{lanChannel, 0, 0, 0, 0, 0, 0, 0}, done
		})
	}
	return r
}

func (s *Server) injectFaults(next handlers.Handler) handlers.Handler {
	return handlers.HandlerFunc(func(ctx context.Context, c *handlers.HandlerContext, request []byte) ([]byte, types.CompletionCode, error) {
		if c.Session == nil {
			return next.Handle(ctx, c, request)
		}
		s.mu.Lock()
		busy, code := s.has(Busy) && s.busyCommand.comes(), busyCodes[int(s.busyCommand)/2%len(busyCodes)]
		s.mu.Unlock()
		switch {
		case s.BMC.Faults().Fails(callOf(c.Command)):
			return nil, failed, nil
		case busy:
			return nil, code, nil
		}
		return next.Handle(ctx, c, request)
	})
}

// addressByWords turns the FRU device into one whose offsets and counts are in words.
func (s *Server) addressByWords(next handlers.Handler) handlers.Handler {
	return handlers.HandlerFunc(func(ctx context.Context, c *handlers.HandlerContext, request []byte) ([]byte, types.CompletionCode, error) {
		read := s.has(WordFRU) && is(c.Command, types.CommandReadFRUData) && len(request) == 4
		if read {
			request = append(binary.LittleEndian.AppendUint16(request[:1:1], 2*binary.LittleEndian.Uint16(request[1:])), 2*request[3])
		}
		answer, code, err := next.Handle(ctx, c, request)
		switch {
		case code != done:
		case read:
			answer[0] /= 2
		case s.has(WordFRU) && is(c.Command, types.CommandGetFRUInventoryAreaInfo):
			answer[2] = 1
		}
		return answer, code, err
	})
}

// guid is the machine's UUID as SMBIOS stores it, which is how most BMCs send it.
func (s *Server) guid() [16]byte {
	guid, _ := uuid.Parse(s.Machine.Hardware().System.UUID) // zeros for a machine with none
	if s.has(BackwardsGUID) {
		slices.Reverse(guid[:])
		return guid
	}
	slices.Reverse(guid[0:4])
	slices.Reverse(guid[4:6])
	slices.Reverse(guid[6:8])
	return guid
}

// reset ends every session, and is over at once.
func (s *Server) reset([]byte) ([]byte, types.CompletionCode) {
	s.mu.Lock()
	s.counters.Resets++
	sessions := maps.Clone(s.sessions)
	s.mu.Unlock()
	for _, session := range sessions {
		_ = s.core.Sessions.Close(session.BMCID) // it may have ended already
	}
	return nil, done
}

func (s *Server) setPassword(request []byte) ([]byte, types.CompletionCode) {
	const long, set = 0x80, 2
	password, size := request[2:], 16
	if request[0]&long != 0 {
		size = 20
	}
	switch {
	case request[0]&^long != userID || request[1] != set:
		return nil, badField
	case len(password) != size:
		return nil, badLength
	}
	s.BMC.SetPassword(api.Secret(bytes.TrimRight(password, "\x00")))
	return nil, done
}
