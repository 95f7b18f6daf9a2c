// Package promises holds every release to the public surface of the earlier ones, and to what they stored.
package promises

//go:generate go test -run TestSurface|TestReference -update
