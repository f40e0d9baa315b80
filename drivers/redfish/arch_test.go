package redfish

import (
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestArchitectureOfAProcessor(t *testing.T) {
	for p, want := range map[processor]string{
		{InstructionSet: "x86-64", Model: "Grace"}:               "amd64",
		{InstructionSet: "ARM-A64"}:                              "arm64",
		{ProcessorArchitecture: "ARM"}:                           "arm64",
		{Model: "ARMv9"}:                                         "arm64",
		{Model: "Grace A02"}:                                     "arm64",
		{Model: "Ampere(R) Altra(R) Max Processor"}:              "arm64",
		{Model: "AMD EPYC 7763 64-Core Processor"}:               "amd64",
		{ProcessorType: "CPU", Manufacturer: "NVIDIA"}:           "arm64",
		{Manufacturer: "NVIDIA"}:                                 "",
		{InstructionSet: "PowerISA", Model: "POWER9 Pharmacist"}: "",
	} {
		expect.Equal(t, p.InstructionSet+p.ProcessorArchitecture+p.Manufacturer+p.Model, p.arch(), want)
	}
}
