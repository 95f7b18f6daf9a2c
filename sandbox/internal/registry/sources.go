package registry

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Sources says where the files of images and nodes come from.
type Sources struct {
	// Bin holds flyball, and its folder tools the programs that were built from Go modules.
	Bin string
}

// Tools is the folder of the programs that were built from Go modules.
func (s Sources) Tools() string { return filepath.Join(s.Bin, "tools") }

// Packages is the root under which a distribution's packages were unpacked. They lie over the machine's own.
func (s Sources) Packages() string { return filepath.Join(s.Tools(), "packages") }

// Find returns the first file of a distribution that matches one of the patterns: where it is, and its path once installed.
func (s Sources) Find(patterns ...string) (source, installed string, err error) {
	for _, root := range []string{s.Packages(), "/"} {
		for _, pattern := range patterns {
			matches, err := fs.Glob(os.DirFS(root), strings.TrimPrefix(pattern, "/"))
			if err != nil {
				return "", "", err
			}
			if len(matches) > 0 {
				return filepath.Join(root, matches[0]), "/" + matches[0], nil
			}
		}
	}
	return "", "", fmt.Errorf("%s is neither installed nor in %s: %w", filepath.Base(patterns[0]), s.Packages(), fs.ErrNotExist)
}

// Program returns the file of a distribution's program.
func (s Sources) Program(name string) (string, error) {
	source, _, err := s.Find("/usr/bin/"+name, "/usr/sbin/"+name)
	return source, err
}

// libraries returns, by their paths in an image, the files that the dynamic loader needs to run the file, but not theirs in turn.
func (s Sources) libraries(file string) (map[string]string, error) {
	program, err := elf.Open(file)
	var notELF *elf.FormatError
	if errors.As(err, &notELF) || errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer program.Close()

	needed := map[string]string{}
	if section := program.Section(".interp"); section != nil {
		data, err := section.Data()
		if err != nil {
			return nil, err
		}
		loader := strings.TrimRight(string(data), "\x00")
		needed[loader] = loader
	}
	names, err := program.ImportedLibraries()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		source, installed, err := s.Find("/usr/lib/*64-linux-gnu/"+name, "/usr/lib64/"+name, "/usr/lib/"+name)
		if err != nil {
			return nil, err
		}
		needed[installed] = source
	}
	return needed, nil
}
