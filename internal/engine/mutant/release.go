//go:build !mutants

// Package mutant lets a test build switch off one of the engine's guards, to show that the checker of
// `make faults` notices. In any other build the switches are constants, and the code behind them is dropped.
package mutant

// The guards that are off.
const (
	NoFencing        = false
	NoReadYourWrites = false
	NoCreateOnce     = false
)
