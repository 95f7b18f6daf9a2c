//go:build !linux

package testbed

import "os/exec"

// Command prepares a process.
func Command(path string, args ...string) *exec.Cmd { return exec.Command(path, args...) }
