// Package e2e tests the real programs together. The tests that need root or
// QEMU have the build tag e2e.
package e2e
