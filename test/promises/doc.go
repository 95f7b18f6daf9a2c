// Package promises holds each change to the public surface of the last release, and to what every release stored.
package promises

//go:generate go test -run TestSurface|TestReference -update
