package api

import "time"

// The limits on what a request may hold.
const (
	MaxNameLength       = 253
	MaxLabels           = 64
	MaxLabelLength      = 253
	MaxAnnotationBytes  = 256 << 10
	MaxTextLength       = 1024
	MaxURLLength        = 8 << 10
	MaxCACertBytes      = 256 << 10
	MaxFirstBootBytes   = 16 << 20
	MaxRequestBytes     = 24 << 20
	MaxWarm             = 10000
	MaxPageSize         = 1000
	MaxDeletionDeadline = 30 * 24 * time.Hour
)
