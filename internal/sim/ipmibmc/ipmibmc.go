package ipmibmc

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	ipmi "github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

const (
	userID     = 2
	lanChannel = 1
	proofWait  = 2 * time.Second
	// IANA's enterprise numbers: the one for examples, and Supermicro's.
	exampleVendor    = 32473
	supermicroVendor = 10876
)

// Config describes a server.
type Config struct {
	// BMC holds the account, the boot override and the faults.
	BMC     *bmc.BMC
	Machine machine.Machine
	// Console is the file that the machine's serial port is appended to.
	Console string
	Quirks  []Quirk
	// BootTimer is how long boot flags wait for a power command: a minute by default.
	BootTimer time.Duration
}

// Counters says what a server has been through.
type Counters struct {
	Packets int `json:"packets"`
	// Handshakes counts requests for a session, whatever came of them.
	Handshakes   int `json:"handshakes"`
	Logins       int `json:"logins"`
	FailedLogins int `json:"failedLogins"`
	// OpenSessions includes those that are half open.
	OpenSessions int `json:"openSessions"`
	Resets       int `json:"resets"`
}

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	Config
	core    *ipmi.BMC
	server  *server.Server
	serving sync.WaitGroup
	// console serves Serial over LAN on consolePort, with that quirk.
	console     *Server
	consolePort uint16

	mu       sync.Mutex
	counters Counters
	// challenged holds when each client was asked to prove its password.
	challenged map[string]time.Time
	// sessions are those that have sent a command, by the client's id for them.
	sessions                            map[uint32]*ipmi.Session
	busyLogin, busyCommand, lostCommand turn

	// chassis orders the commands that switch power, which can be slow.
	chassis  sync.Mutex
	boot     bootOptions
	reserved reservation
	// staleReads more reads of the power will give stalePower.
	staleReads int
	stalePower api.Power
}

// Start serves on conn until Close, which closes it.
func Start(c Config, conn net.PacketConn) (*Server, error) {
	c.BootTimer = cmp.Or(c.BootTimer, time.Minute)
	s := &Server{Config: c, challenged: map[string]time.Time{}, sessions: map[uint32]*ipmi.Session{}}
	hardware, system := mock.New(), c.Machine.Hardware().System
	hardware.SetConsole(consoleFile(c.Console))
	label, err := types.PackFRU(types.FRUPackConfig{
		Board:   &types.FRUPackBoard{Mfg: system.Manufacturer, Product: "Mainboard", Serial: "BOARD-" + system.Serial},
		Product: &types.FRUPackProduct{Manufacturer: system.Manufacturer, Name: system.Model, Serial: system.Serial},
	})
	if err == nil {
		err = hardware.Storage().FRU().Write(context.Background(), 0, label)
	}
	if err != nil {
		return nil, err
	}

	const hasFRU = 0x08
	info := ipmi.DeviceInfo{DeviceID: 0x20, FirmwareMajor: 1, FirmwareMinor: 0x10, IPMIVersion: 0x02, ManufacturerID: exampleVendor, AdditionalDeviceSupport: hasFRU}
	if s.has(Supermicro) {
		info.ManufacturerID = supermicroVendor
	}
	suites := []types.CipherSuiteID{17, 3}
	switch {
	case s.has(OnlySuite17):
		suites = suites[:1]
	case s.has(OnlySuite3) || s.has(SuiteAsRole) || s.has(SuiteIgnored):
		suites = suites[1:]
	}
	options := []ipmi.Option{ipmi.WithCipherSuites(suites), ipmi.WithV15Disabled()}
	if s.has(HasKey) {
		options = append(options, ipmi.WithKG(crypto.PadPassword20([]byte(Key))))
	}
	s.core = ipmi.New(info, s.guid(), hardware, options...)
	if err := s.copyLogin(); err != nil {
		return nil, err
	}
	if s.has(ConsolePort) {
		if err := s.startConsoleServer(conn.LocalAddr()); err != nil {
			return nil, err
		}
	}
	s.server = server.NewServer(s.core, wire{conn, s}, server.WithHandlerRegistry(s.commands()), server.WithServerBufferSize(1024))
	s.serving.Go(func() { _ = s.server.Serve(context.Background()) })
	return s, nil
}

// copyLogin takes over the BMC's account, which may have changed.
func (s *Server) copyLogin() error {
	login, access := s.BMC.Login(), ipmi.UserChannelAccess{MaxPrivilege: ipmi.PrivilegeLevelAdministrator, Enabled: true}
	if s.has(Operator) {
		access.MaxPrivilege = ipmi.PrivilegeLevelOperator
	}
	return s.core.Users.Upsert(userID, func(u *ipmi.User) error {
		u.Name, u.Enabled, u.ChannelAccess = login.Username, true, map[uint8]ipmi.UserChannelAccess{lanChannel: access}
		u.SetPassword([]byte(login.Password.Reveal()))
		return nil
	})
}

// Counters returns the counters as they are now.
func (s *Server) Counters() Counters {
	open := s.core.Sessions.Count()
	if s.console != nil {
		open += s.console.core.Sessions.Count()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Some clients, such as ipmitool, just leave when they find their password wrong.
	for client, at := range s.challenged {
		if time.Since(at) > proofWait {
			delete(s.challenged, client)
			s.counters.FailedLogins++
		}
	}
	c := s.counters
	c.OpenSessions = open
	return c
}

// Close stops the server, and leaves the BMC and the machine as they are.
func (s *Server) Close() error {
	err := s.server.Close()
	s.serving.Wait()
	if s.console != nil {
		err = errors.Join(err, s.console.Close())
	}
	return err
}
