package bmc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Part is a part of a machine whose firmware can be updated.
type Part string

// The parts that every machine has.
const (
	PartBIOS Part = "BIOS"
	PartBMC  Part = "BMC"
	PartNIC  Part = "NIC"
)

var parts = []Part{PartBMC, PartBIOS, PartNIC}

const firmwareMagic = "hostsim-firmware"

// FirmwareFile returns a file that updates a part: one line of text, then zeros up to size.
func FirmwareFile(part Part, version string, size int) []byte {
	file := fmt.Appendf(nil, "%s %s %s\n", firmwareMagic, part, version)
	return append(file, make([]byte, max(0, size-len(file)))...)
}

func parseFirmware(file []byte) (part Part, version string, err error) {
	const maxVersionBytes = 64
	line, _, _ := bytes.Cut(file[:min(len(file), 256)], []byte("\n"))
	words := strings.SplitN(string(line), " ", 3)
	if len(words) < 3 || words[0] != firmwareMagic || !slices.Contains(parts, Part(words[1])) || words[2] == "" || len(words[2]) > maxVersionBytes {
		return "", "", refusal{id: "Update.1.0.VerificationFailed", text: "The file is not firmware for this machine."}
	}
	return Part(words[1]), words[2], nil
}

// FirmwareFaults is what goes wrong with firmware updates.
type FirmwareFaults struct {
	// FlashIgnored completes an update and leaves the version as it was.
	FlashIgnored bool `json:"flashIgnored,omitempty"`
	// FlashTimesOut ends an update as an iDRAC's does that has stalled: completed, and yet critical.
	FlashTimesOut bool `json:"flashTimesOut,omitempty"`
	// HoldRestart keeps a BMC that restarts for its own update at one stage.
	HoldRestart RestartStage `json:"holdRestart,omitempty"`
	// UpdateChangesCertificate has the BMC come back from its own update with a new certificate.
	UpdateChangesCertificate bool `json:"updateChangesCertificate,omitempty"`
}

// RestartStage says how a BMC answers while it restarts for its own update.
type RestartStage string

// The stages of a restart.
const (
	RestartSoon RestartStage = "soon" // the task has completed, and the old firmware still answers
	RestartDrop RestartStage = "drop"
	Restart503  RestartStage = "503"
	Restart401  RestartStage = "401"
	Restart404  RestartStage = "404"
	RestartUp   RestartStage = "up" // it answers well, but not for long
	Restart500  RestartStage = "500"
)

var restartStages = []RestartStage{RestartSoon, RestartDrop, Restart503, Restart401, Restart404, RestartUp, Restart500, ""}

// firmwareState is what a BMC keeps about firmware updates. b.mu guards it.
type firmwareState struct {
	// running has the versions that are not the factory's, and flashed those that run from the next boot.
	running, flashed map[Part]string
	// update is the latest.
	update    *job
	stage     RestartStage
	restarted time.Time
}

// FirmwareVersion returns the version that a part runs.
func (b *BMC) FirmwareVersion(part Part) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch version := b.firmware.running[part]; {
	case version != "":
		return version
	case part == PartBMC:
		return b.profile.firmware
	case part == PartBIOS:
		return "2.0"
	}
	return "20.1"
}

// RestartStage returns "" unless the BMC is restarting for its own update.
func (b *BMC) RestartStage() RestartStage { return load(b, &b.firmware.stage) }

// activateFirmware runs what was flashed while the machine was up. It needs b.mu.
func (b *BMC) activateFirmware() {
	for part, version := range b.firmware.flashed {
		put(&b.firmware.running, part, version)
	}
	b.firmware.flashed = nil
}

func isFlashing(j *job) bool { return j.area == api.AreaFirmware && j.state <= jobRunning }

// disturbFlash counts something that must not happen during a flash, and reports whether there is one. It needs b.mu.
func (b *BMC) disturbFlash() bool {
	flashing := b.findJob(isFlashing) != nil
	if flashing {
		b.counters.DisturbedFlashes++
	}
	return flashing
}

// spoilFlash is for a power cut or a reset of the BMC, after which a flash fails. It needs b.mu.
func (b *BMC) spoilFlash() {
	if b.disturbFlash() {
		b.findJob(isFlashing).spoiled = true
	}
}

// update is a request to flash, by any method.
type update struct {
	fetch     func() ([]byte, error)
	target    Part // or empty, for the file to say
	applyTime string
	// losesPassword is for a Supermicro that was not told to preserve its configuration.
	losesPassword bool
}

// startUpdate adds the job, unless one is at work.
func (x exchange) startUpdate(u update) answer {
	ways := firmwareWaysOf[x.profile.name]
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.firmware.stage == RestartSoon {
		return refusal{http.StatusServiceUnavailable, "ServiceShuttingDown", "The service is about to restart."}
	}
	if x.disturbFlash() {
		if ways.retryHint {
			x.w.Header().Set("Retry-After", "30")
			return refusal{http.StatusServiceUnavailable, "ServiceTemporarilyUnavailable", "Try again in 30 seconds."}
		}
		return refusal{http.StatusConflict, "ResourceInUse", "Another update is in progress."}
	}
	b, j := x.BMC, &job{area: api.AreaFirmware, kind: "FirmwareUpdate", name: cmp.Or(ways.taskName, "Firmware Update")}
	j.payload = object{"HttpOperation": x.r.Method, "TargetUri": x.r.URL.Path}
	j.now = func() error { return b.flash(j, u) }
	x.counters.Flashes++
	x.firmware.update = x.addJob(j)
	return x.acceptUpdate(j)
}

// flash checks the file, and then writes it or stages it.
func (b *BMC) flash(j *job, u update) error {
	file, err := u.fetch()
	if err != nil {
		return err
	}
	part, version, err := parseFirmware(file)
	if err != nil {
		return err
	}
	ways := firmwareWaysOf[b.profile.name]
	b.mu.Lock()
	defer b.mu.Unlock()
	if ways.taskName == "" {
		j.name += ": " + string(part)
	}
	j.noTask = b.profile.isDell && part == PartBIOS
	switch {
	case j.spoiled:
		return errors.New("the update was interrupted")
	case b.faults.FlashTimesOut:
		j.seemsDone = true
		return refusal{id: "IDRAC.2.9.JCP052", text: "The job took longer than it may."}
	case u.target != "" && u.target != part:
		return refusal{id: "Update.1.0.VerificationFailed", text: fmt.Sprintf("The file is for the %s, and the target is the %s.", part, u.target)}
	case b.profile.isDell && b.findJob(func(other *job) bool { return isStaged(other) && other.name == j.name }) != nil:
		return refusal{id: "IDRAC.2.9.RED014", text: "There is a job for this device already."}
	case b.faults.FlashIgnored:
		version = b.firmware.running[part]
	}
	switch {
	case part == PartBMC:
		b.firmware.stage = RestartSoon
		b.serving.Go(func() { b.restartFor(version, u.losesPassword) })
	case ways.stages:
		j.atPOST = func() error {
			b.mu.Lock()
			defer b.mu.Unlock()
			put(&b.firmware.running, part, version)
			return nil
		}
		if u.applyTime != "OnReset" && ways.rebootsHost {
			b.serving.Go(b.rebootHost)
		}
	default:
		put(&b.firmware.flashed, part, version)
	}
	return nil
}

// rebootHost is what some BMCs take "Immediate" to allow.
func (b *BMC) rebootHost() {
	if b.pause(b.life, func(Faults) bool { return false }) && b.Command(api.PowerOff) == nil {
		_ = b.Command(api.PowerOn) // a machine that cannot start reads as off
	}
}

// restartFor takes the BMC through the stages of a restart into its new firmware. The machine runs on.
func (b *BMC) restartFor(version string, losesPassword bool) {
	for _, stage := range restartStages {
		b.mu.Lock()
		if b.firmware.stage = stage; stage == RestartDrop {
			put(&b.firmware.running, PartBMC, version)
			b.sessions, b.firmware.restarted = nil, time.Now()
			if losesPassword {
				b.login.Password = "ADMIN"
			}
			if !b.profile.isDell { // iDRAC keeps its jobs
				b.dropJobs(func(j *job) bool { return !j.unfinished() })
			}
			b.cutConnections()
		}
		b.mu.Unlock()
		if stage == RestartDrop && b.Faults().UpdateChangesCertificate {
			_ = b.ChangeCertificate() // with plain HTTP there is none
		}
		b.pause(b.life, func(f Faults) bool { return stage != "" && f.HoldRestart == stage })
	}
}

// restarting answers in place of a BMC that is not back from its own update.
func (x exchange) restarting() answer {
	switch stage := x.RestartStage(); {
	case stage == RestartDrop:
		panic(http.ErrAbortHandler)
	case stage == Restart503:
		return refusal{http.StatusServiceUnavailable, "GeneralError", "The service is starting."}
	case stage == Restart401 && x.r.URL.Path != rootPath: // it has not read its accounts yet
		return refusal{http.StatusUnauthorized, "ResourceAtUriUnauthorized", "The username or password is wrong."}
	case stage == Restart404:
		return refusal{http.StatusNotFound, "ResourceMissingAtURI", "There is no resource at this URI."}
	case stage == Restart500:
		return refusal{http.StatusInternalServerError, "InternalError", "The service has failed."}
	}
	return nil
}
