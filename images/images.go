// Package images makes and serves what hostd puts on machines: the
// preprovisioning image, OS images and config drives.
package images
