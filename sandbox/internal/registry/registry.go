// Package registry serves container images that it makes, when they are first pulled, from programs on this machine.
package registry

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

var (
	route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)
	// Any tag that looks like a version is served. Others, such as "404" and "nonexistent", are how tests ask for a failed pull.
	versionTag = regexp.MustCompile(`^(latest|v\d.*|\d+\.\d.*)$`)
)

// Registry is the pulling half of the OCI distribution API.
type Registry struct {
	dir     string
	sources Sources

	mu     sync.Mutex
	layers map[string]*layer
}

// New returns a registry that keeps what it has made in dir.
func New(dir string, sources Sources) *Registry {
	return &Registry{dir: dir, sources: sources, layers: map[string]*layer{}}
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	match := route.FindStringSubmatch(req.URL.Path)
	if match == nil {
		http.NotFound(w, req)
		return
	}
	name, what, reference := match[1], match[2], match[3]
	digest, err := v1.NewHash(reference)
	if err != nil {
		digest, err = r.resolve(name, reference)
	}
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if what == "manifests" {
		w.Header().Set("Content-Type", string(types.OCIManifestSchema1))
	}
	w.Header().Set("Docker-Content-Digest", digest.String())
	http.ServeFile(w, req, filepath.Join(r.dir, digest.Hex))
}

// resolve makes the image, and returns the digest of its manifest. Two tags of an image differ in a label only.
func (r *Registry) resolve(name, tag string) (v1.Hash, error) {
	recipe, known := recipes[name]
	if !known || !versionTag.MatchString(tag) {
		return v1.Hash{}, &fs.PathError{Op: "pull", Path: strconv.Quote(name + ":" + tag), Err: fs.ErrNotExist}
	}
	r.mu.Lock()
	defer r.mu.Unlock()

	config := recipe.config
	config.Labels = map[string]string{"org.opencontainers.image.version": tag}
	config.Env = append([]string{"PATH=" + recipe.path}, config.Env...)
	image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: time.Unix(0, 0)}, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return v1.Hash{}, err
	}
	image = mutate.ConfigMediaType(image, types.OCIConfigJSON)
	for _, part := range recipe.layers {
		if r.layers[part.name] == nil {
			if r.layers[part.name], err = writeLayer(r.dir, r.sources, part); err != nil {
				return v1.Hash{}, err
			}
		}
		if image, err = mutate.AppendLayers(image, r.layers[part.name]); err != nil {
			return v1.Hash{}, err
		}
	}
	if _, err := r.store(image.RawConfigFile); err != nil {
		return v1.Hash{}, err
	}
	return r.store(image.RawManifest)
}

func (r *Registry) store(content func() ([]byte, error)) (v1.Hash, error) {
	data, err := content()
	if err != nil {
		return v1.Hash{}, err
	}
	digest, _, err := v1.SHA256(bytes.NewReader(data))
	if err != nil {
		return v1.Hash{}, err
	}
	path := filepath.Join(r.dir, digest.Hex)
	if _, err := os.Stat(path); err == nil {
		return digest, nil // A node may be reading it.
	}
	return digest, os.WriteFile(path, data, 0o600)
}
