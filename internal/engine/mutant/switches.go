//go:build mutants

// Package mutant reads from FLYBALL_MUTANT which of the engine's guards is off.
package mutant

import "os"

// The guards that are off.
var (
	NoFencing        = os.Getenv("FLYBALL_MUTANT") == "fencing"
	NoReadYourWrites = os.Getenv("FLYBALL_MUTANT") == "read-your-writes"
	NoCreateOnce     = os.Getenv("FLYBALL_MUTANT") == "create-once"
)
