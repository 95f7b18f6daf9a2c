package registry

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// layer is a tar file on disk. It is not compressed, which would cost more than it saves between two processes of one machine.
type layer struct {
	file   string
	digest v1.Hash
	size   int64
}

func (l *layer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l *layer) DiffID() (v1.Hash, error)             { return l.digest, nil }
func (l *layer) Compressed() (io.ReadCloser, error)   { return os.Open(l.file) }
func (l *layer) Uncompressed() (io.ReadCloser, error) { return os.Open(l.file) }
func (l *layer) Size() (int64, error)                 { return l.size, nil }
func (l *layer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }

func writeLayer(dir string, sources Sources, recipe layerRecipe) (*layer, error) {
	file, err := os.CreateTemp(dir, "layer")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer os.Remove(file.Name())

	hash := sha256.New()
	w := &writer{Sources: sources, tar: tar.NewWriter(io.MultiWriter(file, hash)), written: map[string]bool{"/": true}}
	recipe.fill(w)
	w.fail(w.tar.Close())
	if w.err != nil {
		return nil, fmt.Errorf("make the layer %s: %w", recipe.name, w.err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	digest := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}
	l := &layer{file: filepath.Join(dir, digest.Hex), digest: digest, size: info.Size()}
	return l, os.Rename(file.Name(), l.file)
}

// writer adds files to a layer, and remembers the first failure. Of two files at one path the first stays.
type writer struct {
	Sources
	tar     *tar.Writer
	written map[string]bool
	err     error
}

// fail records err, and reports whether the layer has failed.
func (w *writer) fail(err error) bool {
	if w.err == nil {
		w.err = err
	}
	return w.err != nil
}

// begin writes the header of an entry, after the folders that hold it. It reports whether content may follow.
func (w *writer) begin(name string, header tar.Header) bool {
	if w.written[name] {
		return false
	}
	w.written[name] = true
	w.dir(path.Dir(name), 0o755)
	header.Name = name[1:]
	return !w.fail(w.tar.WriteHeader(&header))
}

func (w *writer) dir(name string, mode int64) {
	w.begin(name, tar.Header{Typeflag: tar.TypeDir, Mode: mode})
}

func (w *writer) link(name, target string) {
	w.begin(name, tar.Header{Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777})
}

func (w *writer) text(name, content string) {
	if w.begin(name, tar.Header{Mode: 0o644, Size: int64(len(content))}) {
		_, err := io.WriteString(w.tar, content)
		w.fail(err)
	}
}

// file copies a file of this machine, with the shared libraries that it needs.
func (w *writer) file(name, source string, mode int64) {
	w.copy(name, source, tar.Header{Mode: mode})
}

func (w *writer) copy(name, source string, header tar.Header) {
	file, err := os.Open(source)
	if w.fail(err) {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if w.fail(err) {
		return
	}
	header.Size = info.Size()
	if !w.begin(name, header) {
		return
	}
	_, err = io.Copy(w.tar, file)
	w.fail(err)
	libraries, err := w.libraries(source)
	w.fail(err)
	for _, library := range slices.Sorted(maps.Keys(libraries)) {
		w.file(library, libraries[library], 0o755)
	}
}

// folder copies the files that lie directly in a folder of this machine.
func (w *writer) folder(name, source string) {
	entries, err := os.ReadDir(source)
	w.fail(err)
	for _, entry := range entries {
		if !entry.IsDir() {
			w.file(path.Join(name, entry.Name()), filepath.Join(source, entry.Name()), 0o755)
		}
	}
}

// tool copies a program that was built from a Go module.
func (w *writer) tool(name, tool string) { w.file(name, filepath.Join(w.Tools(), tool), 0o755) }

// program copies a distribution's program.
func (w *writer) program(name, program string) {
	source, err := w.Program(program)
	if !w.fail(err) {
		w.file(name, source, 0o755)
	}
}
