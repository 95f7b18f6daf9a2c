// Package dirlock keeps two clusters out of one directory.
package dirlock

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Take creates the directory and locks it until the file is closed. If it is locked already, the error says
// what runs there with the given words.
func Take(dir, inUse string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(errors.New(inUse), file.Close())
	}
	return file, nil
}
