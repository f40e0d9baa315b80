package ipmibmc

import "slices"

// Quirk is a way in which some real BMCs differ from the rest.
type Quirk string

// The quirks. docs/simulator.md describes them.
const (
	OnlySuite17      Quirk = "only-suite-17"
	OnlySuite3       Quirk = "only-suite-3"
	SuiteAsRole      Quirk = "suite-as-role"
	SuiteIgnored     Quirk = "suite-ignored"
	NoSuiteList      Quirk = "no-suite-list"
	ZeroTag          Quirk = "zero-tag"
	NameOnly         Quirk = "name-only"
	SamePrivilege    Quirk = "same-privilege"
	BadChecksums     Quirk = "bad-checksums"
	WrongAuthCaps    Quirk = "wrong-auth-caps"
	Busy             Quirk = "busy"
	NoSessions       Quirk = "no-sessions"
	FixedBootTimer   Quirk = "fixed-boot-timer"
	ForgetsBoot      Quirk = "forgets-boot"
	Supermicro       Quirk = "supermicro"
	StrictPower      Quirk = "strict-power"
	StalePower       Quirk = "stale-power"
	LostPowerCommand Quirk = "lost-power-command"
	Operator         Quirk = "operator"
	BackwardsGUID    Quirk = "backwards-guid"
	SilentReset      Quirk = "silent-reset"
	HasKey           Quirk = "bmc-key"
	WordFRU          Quirk = "word-fru"
	ConsolePort      Quirk = "console-port"
	Forwarded        Quirk = "forwarded"
)

// Key is the BMC key (Kg) of a server with HasKey.
const Key = "hostsim-key"

// Quirks lists every quirk.
func Quirks() []Quirk {
	return []Quirk{
		OnlySuite17, OnlySuite3, SuiteAsRole, SuiteIgnored, NoSuiteList, ZeroTag, NameOnly, SamePrivilege, BadChecksums, WrongAuthCaps,
		Busy, NoSessions, FixedBootTimer, ForgetsBoot, Supermicro, StrictPower, StalePower, LostPowerCommand, Operator, BackwardsGUID, SilentReset,
		HasKey, WordFRU, ConsolePort, Forwarded,
	}
}

func (s *Server) has(q Quirk) bool { return slices.Contains(s.Quirks, q) }

// turn counts the occasions for a quirk that shows at the first and every other one after it.
type turn int

func (t *turn) comes() bool {
	*t++
	return *t%2 == 1
}
