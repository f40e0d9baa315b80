// Package nvme sends commands to an NVMe drive through Linux, and reads its
// answers. The numbers are from the NVM Express Base Specification 2.0.
//
// It sends commands only to the open device that it is given.
package nvme
