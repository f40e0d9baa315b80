package redfish

import (
	"context"
	"regexp"
	"strings"
)

// NVIDIA's GB200 and HPE's Cray EX give no InstructionSet, so the names of processors count too.
var (
	armNames = regexp.MustCompile(`(?i)\b(arm(v[89]\w*|64)?|aarch64|neoverse|grace|ampere(one)?|altra|kunpeng)\b`)
	x86Names = regexp.MustCompile(`(?i)\b(x86|x86_64|intel|xeon|amd|epyc)\b`)
)

// archIn returns the architecture that is told by the first text that tells one, or "".
func archIn(texts ...string) string {
	for _, text := range texts {
		switch {
		case armNames.MatchString(text):
			return "arm64"
		case x86Names.MatchString(text):
			return "amd64"
		}
	}
	return ""
}

// processor is the part of a Processor that the driver uses.
type processor struct {
	ProcessorType, InstructionSet, ProcessorArchitecture, Manufacturer, Model string
	ID, Name                                                                  string
	Links                                                                     struct{ PCIeDevice link }
	TotalThreads                                                              number
	Status                                                                    status
}

func (p processor) arch() string {
	arch := archIn(p.InstructionSet, p.ProcessorArchitecture, p.Model)
	// A GB200 names only the maker of its CPUs, all of which are Arm.
	if arch == "" && p.ProcessorType == "CPU" && strings.HasPrefix(strings.ToUpper(p.Manufacturer), "NVIDIA") {
		return "arm64"
	}
	return arch
}

// arch reads the processors only if the system's summary of them does not tell.
func (h *handle) arch(ctx context.Context, sys system) (string, error) {
	if arch := archIn(sys.ProcessorSummary.Model); arch != "" {
		return arch, nil
	}
	processors, err := getAll[processor](ctx, h, sys.Processors)
	return sys.cpu(processors).Arch, err
}
