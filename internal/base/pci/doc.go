// Package pci says which PCI devices are GPUs, so that the agent and the drivers agree.
package pci
