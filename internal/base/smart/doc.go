// Package smart asks NVMe, ATA and SCSI drives for their health and wear. Its commands only read.
package smart
