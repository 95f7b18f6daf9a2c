// Package version reports which build of flyball this is.
package version

import "runtime/debug"

// stamped is set by the linker.
var stamped string

// String returns the stamped version, or else the module's.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
